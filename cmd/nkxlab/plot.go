package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"image/color"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

func plotFlag(c *cobra.Command, path *string) {
	c.Flags().StringVar(path, "plot", "", "also draw the result in a `file` ending in .svg or .png")
}

func plotFormat(path string) string {
	return strings.TrimPrefix(strings.ToLower(filepath.Ext(path)), ".")
}

// checkPlotFile finds out before the runs whether their plot can be saved.
func checkPlotFile(path string) error {
	if path == "" {
		return nil
	}
	if format := plotFormat(path); format != "svg" && format != "png" {
		return fmt.Errorf("the plot %q must end in .svg or .png", path)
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
func savePlot(path string, partial bool, build func() chart) error {
	if path == "" {
		return nil
	}
	c := build()
	if partial {
		c.title += " (partial)"
	}
	image, err := c.render(plotFormat(path))
	if err != nil {
		return fmt.Errorf("drawing %q: %w", path, err)
	}
	return os.WriteFile(path, image, 0o666)
}

const (
	plotWidth, plotHeight = 15 * vg.Centimeter, 10 * vg.Centimeter
	margin                = 3 * vg.Millimeter
	maxLegend             = 18 // lines, which is all that fit
)

// palette is Okabe and Ito's, for readers of any colour vision.
var palette = []color.RGBA{
	{0, 114, 178, 255}, {213, 94, 0, 255}, {0, 158, 115, 255}, {204, 121, 167, 255},
	{230, 159, 0, 255}, {86, 180, 233, 255}, {0, 0, 0, 255},
}

var glyphs = []draw.GlyphDrawer{draw.CircleGlyph{}, draw.BoxGlyph{}, draw.PyramidGlyph{}, draw.RingGlyph{}, draw.CrossGlyph{}, draw.SquareGlyph{}}

func (c chart) render(format string) ([]byte, error) {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = c.title, c.x, c.y
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{Y: 225}, color.Gray{Y: 225}
	p.Add(grid)

	// The legend stands beside the plot, where it hides nothing.
	legend, legendWidth := plot.NewLegend(), vg.Length(0)
	legend.Top, legend.Left, legend.YOffs = true, true, -3*margin
	legend.TextStyle.Font.Size = vg.Points(10)
	legend.Padding = vg.Points(2)
	styles, next := map[string]int{}, 0
	for _, s := range c.series {
		style, seen := styles[s.name]
		if !seen {
			if style = next - 1; !s.follows {
				style, next = next, next+1
			}
			styles[s.name] = style
		}
		thumbnails, err := s.addTo(p, style)
		if err != nil {
			return nil, err
		}
		if !seen && s.name != "" && len(styles) <= maxLegend {
			legend.Add(s.name, thumbnails...)
			legendWidth = max(legendWidth, legend.TextStyle.Width(s.name)+legend.ThumbnailWidth+2*margin)
		}
	}
	c.scale(p)

	canvas, err := draw.NewFormattedCanvas(plotWidth+legendWidth, plotHeight, format)
	if err != nil {
		return nil, err
	}
	whole := draw.New(canvas)
	whole.SetColor(color.White)
	whole.Fill(whole.Rectangle.Path())
	p.Draw(draw.Crop(whole, margin, -legendWidth-margin, margin, -margin))
	legend.Draw(draw.Crop(whole, plotWidth, 0, 0, 0))
	var image bytes.Buffer
	_, err = canvas.WriteTo(&image)
	return image.Bytes(), err
}

// scale sets the axes. A sweep gets a tick at each value, and a logarithmic
// axis if the values are far apart.
func (c chart) scale(p *plot.Plot) {
	if c.unit {
		p.Y.Max, p.Y.Tick.Marker = 1, ticksAt(-1, -0.8, -0.6, -0.4, -0.2, 0, 0.2, 0.4, 0.6, 0.8, 1)
	}
	p.Y.Min = min(p.Y.Min, 0)
	if c.categories != nil {
		p.NominalX(c.categories...)
		p.X.Min, p.X.Max = -0.5, float64(len(c.categories))-0.5
		if label := &p.X.Tick.Label; len(strings.Join(c.categories, "")) > 50 {
			label.Rotation, label.XAlign, label.YAlign = math.Pi/8, draw.XRight, draw.YTop
		}
		return
	}
	var swept []float64
	for _, s := range c.series {
		for _, sample := range s.samples {
			if s.marked {
				swept = append(swept, sample.x)
			}
		}
	}
	slices.Sort(swept)
	swept = slices.Compact(swept)
	if n := len(swept); n > 1 && n <= 16 {
		p.X.Tick.Marker = ticksAt(swept...)
		if swept[0] > 0 && swept[n-1] >= 30*swept[0] && swept[n-1] >= 3*swept[n/2] {
			p.X.Scale = plot.LogScale{}
		}
	}
}

func ticksAt(values ...float64) plot.Ticker {
	return plot.TickerFunc(func(least, most float64) (ticks []plot.Tick) {
		for _, v := range values {
			if v >= least && v <= most {
				ticks = append(ticks, plot.Tick{Value: v, Label: text(v, "")})
			}
		}
		return ticks
	})
}

func (s series) Len() int                { return len(s.samples) }
func (s series) XY(i int) (x, y float64) { return s.samples[i].x, s.samples[i].value }
func (s series) YError(i int) (below, above float64) {
	e := s.samples[i]
	return e.value - e.low, e.high - e.value
}

func (s series) addTo(p *plot.Plot, style int) (thumbnails []plot.Thumbnailer, err error) {
	if s.Len() == 0 {
		return nil, nil
	}
	line, marks, errLine := plotter.NewLinePoints(s)
	bars, errBars := plotter.NewYErrorBars(s)
	if err := cmp.Or(errLine, errBars); err != nil {
		return nil, err
	}
	colour := palette[style%len(palette)]
	line.Color, marks.Color, bars.Color = colour, colour, colour
	line.Width, marks.Shape = vg.Points(1.2), glyphs[style%len(glyphs)]
	if s.dashed {
		line.Dashes = []vg.Length{vg.Points(4), vg.Points(3)}
	}
	if s.steps {
		line.StepStyle = plotter.PostStep
	}
	if !s.unjoined {
		p.Add(line)
		thumbnails = append(thumbnails, line)
	}
	if s.marked || s.Len() == 1 {
		p.Add(marks)
		thumbnails = append(thumbnails, marks)
	}
	if slices.ContainsFunc(s.samples, func(e sample) bool { return e.low < e.high }) {
		p.Add(bars)
	}
	return thumbnails, nil
}
