package conn

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
)

// With its 8 bytes of header, a Conn must fit the allocator's size of 768 bytes. The
// next is 896, which is 4% more for an idle connection.
func TestConnFitsItsSizeClass(t *testing.T) {
	assert.LessOrEqual(t, int(unsafe.Sizeof(Conn{})), 760)
}
