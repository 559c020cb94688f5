package secretfile

import (
	"bytes"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// accessAttributes are the extended attributes that decide who may read a file.
// With an access control list, the mode's group bits are only a mask, so the
// mode without the list would let the whole group in.
var accessAttributes = []string{"system.posix_acl_access", "security.selinux"}

// maxAttribute is the kernel's limit on the size of a value.
const maxAttribute = 64 << 10

func copyAttributes(f *os.File, path string) error {
	for _, name := range accessAttributes {
		want, err := attribute(path, name)
		if err != nil {
			return err
		}
		inherited, err := attribute(f.Name(), name)
		switch {
		case err != nil, bytes.Equal(inherited, want):
		case want == nil:
			err = unix.Fremovexattr(int(f.Fd()), name)
		default:
			err = unix.Fsetxattr(int(f.Fd()), name, want, 0)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// attribute returns nil for one that the file does not have.
func attribute(path, name string) ([]byte, error) {
	value := make([]byte, maxAttribute)
	n, err := unix.Getxattr(path, name, value)
	if err == unix.ENODATA || err == unix.ENOTSUP {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return value[:n], nil
}
