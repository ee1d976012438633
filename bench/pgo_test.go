package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/pprof/profile"
)

// saveStack writes a profile with one sample, whose stack has the named functions, innermost first.
func saveStack(t *testing.T, value int64, names ...string) string {
	t.Helper()
	mapping := &profile.Mapping{ID: 1, File: "/home/someone/ramify"}
	p := &profile.Profile{SampleType: []*profile.ValueType{{Type: "samples", Unit: "count"}}, PeriodType: &profile.ValueType{}, Mapping: []*profile.Mapping{mapping}}
	for i, name := range names {
		id := uint64(i + 1)
		function := &profile.Function{ID: id, Name: name, Filename: "/home/someone/" + name + ".go", StartLine: 10}
		p.Function = append(p.Function, function)
		p.Location = append(p.Location, &profile.Location{ID: id, Mapping: mapping, Address: id, Line: []profile.Line{{Function: function, Line: 12}}})
	}
	p.Sample = []*profile.Sample{{Location: p.Location, Value: []int64{value}}}
	var data bytes.Buffer
	if err := p.Write(&data); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "cpu.prof")
	if err := os.WriteFile(path, data.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTheGuideAddsUpEachCallAndNamesNoPath(t *testing.T) {
	data, err := guideFrom([]string{saveStack(t, 3, "encode", "send", "put"), saveStack(t, 4, "encode", "send", "deliver")})
	if err != nil {
		t.Fatal(err)
	}
	guide, err := profile.ParseData(data)
	if err != nil {
		t.Fatal(err)
	}
	if len(guide.Sample) != 1 || guide.Sample[0].Value[0] != 7 || len(guide.Sample[0].Location) != 2 {
		t.Fatalf("the two calls of encode by send were not joined:\n%v", guide)
	}
	if caller := guide.Sample[0].Location[1].Line[0]; caller.Function.Name != "send" || caller.Line-caller.Function.StartLine != 2 {
		t.Errorf("the call is not two lines into send:\n%v", guide)
	}
	if bytes.Contains([]byte(guide.String()), []byte("someone")) {
		t.Errorf("the guide has a path:\n%v", guide)
	}
}
