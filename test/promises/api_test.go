package promises

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/test/support/listing"
)

const modulePath = "github.com/ramify-mq/ramify/"

var publicPackages = []string{modulePath + "client", modulePath + "ramifytest"}

func goList(t *testing.T, system string, args ...string) []string {
	// The cache of test results sees what a test reads, and not what its children do.
	for _, path := range publicPackages {
		if _, err := os.ReadDir("../../" + strings.TrimPrefix(path, modulePath)); err != nil {
			t.Fatal(err)
		}
	}
	list := exec.Command("go", append([]string{"list"}, args...)...)
	list.Env, list.Stderr = append(os.Environ(), "GOOS="+system), t.Output()
	out, err := list.Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	return strings.Fields(string(out))
}

func TestTheGoAPIOnlyGrowsAndNamesNothingInternal(t *testing.T) {
	t.Parallel()
	compiled := goList(t, "", append([]string{"-export", "-f", "{{.Export}}"}, publicPackages...)...)
	load := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(compiled[slices.Index(publicPackages, path)])
	})
	api := goAPI{t: t}
	for _, path := range publicPackages {
		pkg, err := load.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				api.describe(pkg.Name()+"."+name, pkg.Scope().Lookup(name))
			}
		}
	}
	listing.Check(t, "testdata/api.txt", api.lines)
}

func TestTheClientLinksNoBrokerAndNoCommandLine(t *testing.T) {
	t.Parallel()
	ours := []string{"client", "internal/net/auth", "internal/backupfile", "internal/budget", "internal/descriptors", "internal/leaf", "internal/leaf/driver", "internal/net/link", "internal/net/renewal", "internal/net/rpc", "internal/net/transport", "internal/model", "internal/topic", "internal/wire"}
	others := []string{"github.com/quic-go/quic-go", "github.com/golang-jwt/jwt/", "github.com/klauspost/compress", "github.com/maypok86/otter/", "github.com/vmihailenco/", "golang.org/x/"}
	for _, system := range []string{"linux", "darwin", "windows"} {
		linked := goList(t, system, "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", modulePath+"client")
		if len(linked) < len(ours) {
			t.Errorf("on %s, go list names only %v", system, linked)
		}
		for _, path := range linked {
			if !slices.Contains(ours, strings.TrimPrefix(path, modulePath)) &&
				!slices.ContainsFunc(others, func(prefix string) bool { return strings.HasPrefix(path, prefix) }) {
				t.Errorf("on %s, a program that imports the client links %s", system, path)
			}
		}
	}
}

// goAPI has a line for each thing that a program can depend on. What may grow has a line for each of its parts.
// An interface may not, so all its methods are in one.
type goAPI struct {
	t     *testing.T
	lines []string
}

func (api *goAPI) add(format string, args ...any) {
	api.lines = append(api.lines, strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (api *goAPI) describe(name string, object types.Object) {
	switch object := object.(type) {
	case *types.Const:
		api.add("%s const %s = %s", name, api.spell(name, object.Type()), object.Val().ExactString())
	case *types.Var:
		api.add("%s var %s", name, api.spell(name, object.Type()))
	case *types.Func:
		api.add("%s %s", name, api.spell(name, object.Type()))
	case *types.TypeName:
		if object.IsAlias() {
			api.add("%s = %s", name, api.spell(name, types.Unalias(object.Type())))
		} else {
			api.describeType(name, object.Type())
		}
	}
}

func (api *goAPI) describeType(name string, named types.Type) {
	if types.Comparable(named) {
		api.add("%s is comparable", name)
	}
	ofValue := types.NewMethodSet(named)
	for method := range types.NewMethodSet(types.NewPointer(named)).Methods() {
		if m, receiver := method.Obj(), "pointer"; m.Exported() {
			if ofValue.Lookup(m.Pkg(), m.Name()) != nil {
				receiver = "value"
			}
			api.add("%s.%s method of %s %s", name, m.Name(), receiver, api.spell(name+"."+m.Name(), m.Type()))
		}
	}
	fields, isStruct := named.Underlying().(*types.Struct)
	if !isStruct {
		api.add("%s type %s", name, api.spell(name, named.Underlying()))
		return
	}
	api.add("%s type struct", name)
	extensible := false
	for i := range fields.NumFields() {
		switch field := fields.Field(i); {
		case field.Embedded():
			api.add("%s embeds %s %s", name, api.spell(name, field.Type()), fields.Tag(i))
		case field.Exported():
			api.add("%s.%s field %s %s", name, field.Name(), api.spell(name+"."+field.Name(), field.Type()), fields.Tag(i))
		default:
			extensible = true
		}
	}
	if !extensible {
		api.t.Errorf("%s can be written without the names of its fields, so it could never get another: give it a blank one", name)
	}
}

// spell writes a type without the names of parameters, and fails the test for any part that a user could not name.
func (api *goAPI) spell(where string, of types.Type) string {
	list := func(count int, at func(int) types.Type) string {
		parts := make([]string, count)
		for i := range parts {
			parts[i] = api.spell(where, at(i))
		}
		return strings.Join(parts, ", ")
	}
	tuple := func(vars *types.Tuple) string {
		return "(" + list(vars.Len(), func(i int) types.Type { return vars.At(i).Type() }) + ")"
	}
	switch of := types.Unalias(of).(type) {
	case *types.Basic:
		return of.Name()
	case *types.TypeParam:
		return fmt.Sprintf("T%d(%s)", of.Index(), api.spell(where, of.Constraint()))
	case *types.Pointer:
		return "*" + api.spell(where, of.Elem())
	case *types.Slice:
		return "[]" + api.spell(where, of.Elem())
	case *types.Map:
		return "map[" + api.spell(where, of.Key()) + "]" + api.spell(where, of.Elem())
	case *types.Chan:
		return [...]string{types.SendRecv: "chan ", types.SendOnly: "chan<- ", types.RecvOnly: "<-chan "}[of.Dir()] + api.spell(where, of.Elem())
	case *types.Signature:
		text := "func" + tuple(of.Params())
		if of.Variadic() {
			text += "..."
		}
		return strings.TrimSuffix(text+" "+tuple(of.Results()), " ()")
	case *types.Interface:
		var methods []string
		for m := range of.Methods() {
			methods = append(methods, m.Name()+" "+api.spell(where, m.Type()))
		}
		return "interface{" + strings.Join(methods, "; ") + "}"
	case *types.Struct:
		if of.NumFields() == 0 {
			return "struct{}"
		}
	case *types.Named:
		name, pkg := of.Obj().Name(), of.Obj().Pkg()
		if pkg == nil {
			return name
		}
		if standard := !strings.Contains(pkg.Path(), "."); !of.Obj().Exported() || !standard && !slices.Contains(publicPackages, pkg.Path()) {
			api.t.Errorf("%s exposes %s.%s", where, pkg.Path(), name)
		}
		if args := of.TypeArgs(); args.Len() > 0 {
			name += "[" + list(args.Len(), args.At) + "]"
		}
		return pkg.Name() + "." + name
	}
	api.t.Errorf("%s has the type %s, which this test cannot describe yet", where, of)
	return of.String()
}
