package bench

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestBodiesComeFromAFileHoweverItWasSaved(t *testing.T) {
	shapeOf := func(workload, content string) (Shape, error) {
		path := filepath.Join(t.TempDir(), "sample")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return Options{Workload: workload, Bodies: path}.Shape()
	}
	for _, content := range []string{"a\nb\n", "a\nb", "\ufeffa\r\nb\r\n", "\xff\xfea\x00\r\x00\n\x00b\x00"} {
		if shape, err := shapeOf("work", content); err != nil || string(shape.Text) != "a\nb\n" {
			t.Errorf("%q gave %q, %v", content, shape.Text, err)
		}
	}
	if _, err := shapeOf("work", ""); err == nil || !strings.Contains(err.Error(), "has no lines") {
		t.Errorf("an empty file gave %v", err)
	}
	if _, err := shapeOf("snapshot", "a"); err == nil || !strings.Contains(err.Error(), "does not apply") {
		t.Errorf("a workload that makes its own bodies gave %v", err)
	}
}
