package layout

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The other tests see direct imports only. This one sees all that a user's
// program is built from.
func TestLibraryNeedsOnlyCirclAndGolangX(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}}{{end}}{{end}}", module+"conn", module+"nkxhttp").Output()
	require.NoError(t, err)
	require.NotEmpty(t, out)
	for path := range strings.FieldsSeq(string(out)) {
		assert.Regexp(t, `^(github\.com/cloudflare/circl|golang\.org/x/\w+)$`, path)
	}
}
