//go:build unix && !linux

package secretfile

import "os"

// copyAttributes does nothing: only Linux's access control lists are kept.
func copyAttributes(*os.File, string) error { return nil }
