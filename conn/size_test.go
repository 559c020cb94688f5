package conn

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
)

// The allocator's next size is 896 bytes, which is 4% more for an idle connection.
func TestConnFitsItsSizeClass(t *testing.T) {
	assert.LessOrEqual(t, int(unsafe.Sizeof(Conn{})), 768)
}
