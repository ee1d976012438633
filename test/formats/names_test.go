package formats

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/constant"
	"go/types"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/test/support/listing"
	"github.com/ramify-mq/ramify/test/support/memfs"
)

func TestCallsAndCodesKeepTheirNames(t *testing.T) {
	t.Parallel()
	var lines []string
	for _, code := range readSource(t, "internal/model").constants(t, "Code") {
		lines = append(lines, "code "+constant.StringVal(code.Val()))
	}
	for _, name := range []string{"admin", "calls", "controller", "ingress", "membership", "mesh"} {
		methods := readSource(t, "server/"+name)
		for _, file := range methods.files {
			for node := range ast.Preorder(file) {
				if row, ok := node.(*ast.KeyValueExpr); ok {
					lines = append(lines, methods.describeCall(row.Key, row.Value)...)
				}
			}
		}
	}
	for _, method := range start(t, memfs.New(), dataDir).Nodes[0].Methods() {
		if !slices.Contains(lines, "call "+method) {
			t.Errorf("the request and the answer of %s were not found", method)
		}
	}
	listing.Check(t, "testdata/protocol-1/calls.txt", lines)
}

// describeCall finds the types of a method's request and answer: those that its handler is made with.
func (s *source) describeCall(method ast.Expr, handler ast.Node) []string {
	name := s.Types[method].Value
	if name == nil || name.Kind() != constant.String {
		return nil
	}
	call := "call " + constant.StringVal(name)
	for node := range ast.Preorder(handler) {
		id, _ := node.(*ast.Ident)
		switch of := s.Instances[id].TypeArgs; {
		case id == nil:
		case id.Name == "Typed" || id.Name == "TypedFor" || id.Name == "Records":
			return describeJSON(describeJSON([]string{call}, call+" request", of.At(0), nil), call+" answer", of.At(1), nil)
		case id.Name == "Plain" || id.Name == "Record":
			return describeJSON([]string{call}, call+" answer", of.At(0), nil)
		case strings.HasPrefix(id.Name, "passOn"):
			// Its bodies are those of the call to a partition that it becomes.
			return []string{call}
		}
	}
	return nil
}

func TestStoredJSONKeepsItsNames(t *testing.T) {
	t.Parallel()
	var lines []string
	for as, at := range map[string][2]string{
		"node":                {"server/membership", "Record"},
		"topology_entry":      {"topology", "Command"},
		"topology_checkpoint": {"topology", "stored"},
		"backup_topology":     {"internal/wire", "BackupTopology"},
		"queue":               {"internal/model", "Queue"},
		"token":               {"internal/net/auth", "claims"},
	} {
		lines = describeJSON(lines, as, readSource(t, at[0]).Scope().Lookup(at[1]).Type(), nil)
	}
	listing.Check(t, "testdata/stored-json.txt", lines)
}

// describeJSON adds a line for each value within a type. No name of Go's is in it, so those are free to change.
func describeJSON(lines []string, path string, of types.Type, within []types.Type) []string {
	for _, outer := range within {
		if types.Identical(outer, of) {
			return append(lines, path+" recursive")
		}
	}
	if marshal, _, _ := types.LookupFieldOrMethod(of, true, nil, "MarshalJSON"); marshal != nil {
		return append(lines, path+" own_form")
	}
	switch form := of.Underlying().(type) {
	case *types.Pointer:
		return describeJSON(lines, path, form.Elem(), within)
	case *types.Map:
		return describeJSON(lines, path+".*", form.Elem(), within)
	case interface{ Elem() types.Type }:
		if form.Elem().String() == "byte" {
			return append(lines, path+" base64")
		}
		return describeJSON(lines, path+"[]", form.Elem(), within)
	case *types.Struct:
		for i := range form.NumFields() {
			tag := reflect.StructTag(form.Tag(i))
			name, _, _ := strings.Cut(cmp.Or(tag.Get("json"), tag.Get("msgpack")), ",")
			if field := form.Field(i); field.Embedded() && name == "" {
				lines = describeJSON(lines, path, field.Type(), append(within, of))
			} else if field.Exported() && name != "-" {
				lines = describeJSON(lines, path+"."+cmp.Or(name, field.Name()), field.Type(), append(within, of))
			}
		}
		return lines
	case *types.Basic:
		if form.Info()&types.IsNumeric != 0 {
			return append(lines, path+" number")
		}
	}
	return append(lines, fmt.Sprint(path, " ", of.Underlying()))
}
