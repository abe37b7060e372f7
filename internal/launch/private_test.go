package launch

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAPrivateFileOnDiskLastsOnlyAsLongAsItsRun(t *testing.T) {
	p := &Plan{Command: Command{Folder: t.TempDir()}}
	inUse, err := p.writeLocked([]byte("{}"))
	require.NoError(t, err)
	abandoned := filepath.Join(p.Folder, "KILLED.json")
	require.NoError(t, os.WriteFile(abandoned, []byte("{}"), 0o600))

	removeAbandoned(p.Folder)
	assert.FileExists(t, inUse)
	assert.NoFileExists(t, abandoned)
	require.NoError(t, p.Close())
	assert.Len(t, contents(t, p.Folder), 1, "only the folder is left")
}
