package manual

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/test/support/page"
)

// tracingPage has Go code that needs OpenTelemetry, so it is compiled in the module that the page quotes.
const tracingPage = "docs/tracing.md"

// surroundings has the names that a fragment may use without declaring them.
const surroundings = `package fragment

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"log"
	"os"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/client"
)

var (
	ctx         context.Context
	err         error
	token       string
	cursor      string
	body, order []byte
	c           *client.Client
	p           *client.Producer
	consumer    *client.Consumer
	cache       sync.Map
	db          *sql.DB
	users       *client.Cache[string]
	save        func(body []byte, cursor string)
	work        func(context.Context, []byte) error
)

func _() error {
%s
	return nil
}
`

// compiled imports packages from the build cache.
func compiled(t *testing.T, files *token.FileSet) types.Importer {
	list := exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}", "./client", "./ramifytest", "database/sql")
	list.Dir, list.Stderr = page.Top, os.Stderr
	output, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	exports := map[string]string{}
	for line := range strings.Lines(string(output)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	return importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
}

// The whole files of a page are one package. A fragment stands alone, and may leave what it declares unused.
func TestGoCodeCompiles(t *testing.T) {
	t.Parallel()
	files := token.NewFileSet()
	imports := compiled(t, files)
	parse := func(place, text string) *ast.File {
		file, err := parser.ParseFile(files, place, text, 0)
		if err != nil {
			t.Fatal(err)
		}
		return file
	}
	check := func(mayLeaveUnused bool, parsed ...*ast.File) {
		config := types.Config{Importer: imports, Error: func(err error) {
			if !mayLeaveUnused || !strings.Contains(err.Error(), "and not used") {
				t.Error(err)
			}
		}}
		_, _ = config.Check("manual", files, parsed, nil)
	}
	for _, p := range allPages(t) {
		if p.Path == tracingPage {
			continue
		}
		var program []*ast.File
		for _, block := range p.In("go") {
			if strings.HasPrefix(block.Text, "package ") {
				program = append(program, parse(block.Place, block.Text))
			} else {
				check(true, parse(block.Place, fmt.Sprintf(surroundings, block.Text)))
			}
		}
		check(false, program...)
	}
}
