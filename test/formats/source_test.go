package formats

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

const module = "github.com/ramify-mq/ramify/"

// source is a package with its types, from which the tests learn what there is to be recorded.
type source struct {
	*types.Package
	types.Info
	files []*ast.File
}

var listPackages = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}}\t{{.Export}}\t{{.Dir}}\t{{join .GoFiles \"\\t\"}}", module+"server").Output()
})

func readSource(t *testing.T, name string) *source {
	t.Helper()
	listed := map[string][]string{}
	for line := range strings.Lines(string(Must(listPackages())(t))) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		listed[fields[0]] = fields[1:]
	}
	s := &source{Info: types.Info{Types: map[ast.Expr]types.TypeAndValue{}, Instances: map[*ast.Ident]types.Instance{}}}
	positions, own := token.NewFileSet(), listed[module+name]
	for _, file := range own[2:] {
		s.files = append(s.files, Must(parser.ParseFile(positions, filepath.Join(own[1], file), nil, parser.SkipObjectResolution))(t))
	}
	config := types.Config{Importer: importer.ForCompiler(positions, "gc", func(path string) (io.ReadCloser, error) { return os.Open(listed[path][0]) })}
	s.Package = Must(config.Check(module+name, positions, s.files, &s.Info))(t)
	return s
}

// constants lists those of a type.
func (s *source) constants(t *testing.T, typeName string) (found []*types.Const) {
	t.Helper()
	for _, name := range s.Scope().Names() {
		if c, ok := s.Scope().Lookup(name).(*types.Const); ok && c.Type().String() == s.Path()+"."+typeName {
			found = append(found, c)
		}
	}
	if len(found) == 0 {
		t.Fatalf("%s has no constant of type %s", s.Path(), typeName)
	}
	return found
}
