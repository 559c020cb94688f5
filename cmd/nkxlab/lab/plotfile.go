package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

var plotFormats = []string{"svg", "png", "pdf"}

func plotFlag(c *cobra.Command, path *string) {
	c.Flags().StringVar(path, "plot", "", "also draw the result in a `file` ending in .svg, .png or .pdf")
}

func plotFormat(path string) string {
	return strings.TrimPrefix(strings.ToLower(filepath.Ext(path)), ".")
}

// checkPlotFile finds out before the runs whether their plot can be saved.
func checkPlotFile(path string) error {
	if path == "" {
		return nil
	}
	if !slices.Contains(plotFormats, plotFormat(path)) {
		return fmt.Errorf("the plot %q must end in .svg, .png or .pdf", path)
	}
	return checkWritable(path)
}

// checkWritable leaves the file as it was, or absent.
func checkWritable(path string) error {
	info, err := os.Stat(path)
	absent, flags := errors.Is(err, fs.ErrNotExist), os.O_WRONLY
	if absent {
		flags |= os.O_CREATE | os.O_EXCL
	} else if err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("cannot write %q: not a regular file", path)
	}
	f, err := os.OpenFile(path, flags, 0o666)
	if err != nil {
		return fmt.Errorf("cannot write %q: %w", path, errors.Unwrap(err))
	}
	if err := f.Close(); err != nil || !absent {
		return err
	}
	return os.Remove(path)
}

// savePlot does nothing without a path.
func savePlot(path string, partial bool, c chart) error {
	if path == "" {
		return nil
	}
	if partial {
		c.title += " (partial)"
	}
	image, err := c.render(plotFormat(path))
	if err != nil {
		return fmt.Errorf("drawing %q: %w", path, err)
	}
	return os.WriteFile(path, image, 0o666)
}
