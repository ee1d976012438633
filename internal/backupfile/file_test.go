package backupfile

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/internal/model"
)

func TestANewerFormatIsRefusedByName(t *testing.T) {
	err := Read(strings.NewReader("ramify backup 9\nsomething new"), nil)
	if err == nil || !strings.Contains(err.Error(), `format "9"`) {
		t.Fatalf("got %v", err)
	}
}

func TestOnlyTheWholeFileIsRead(t *testing.T) {
	records := []Record{{State, 0, []byte("topology")}, {State, 1, []byte("state")}, {Entries, 1, []byte("entries")}}
	var file bytes.Buffer
	w := NewWriter(&file, model.LatestLevel)
	var ends []int
	for _, r := range records {
		_ = w.Write(r)
		ends = append(ends, file.Len())
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	var got []Record
	read := func(content []byte) error {
		return Read(bytes.NewReader(content), func(r Record) error {
			got = append(got, r)
			return nil
		})
	}
	whole := file.Bytes()
	if err := read(whole); err != nil || !reflect.DeepEqual(got, records) {
		t.Fatalf("got %v, %v", got, err)
	}
	spoilt := [][]byte{slices.Concat(whole, []byte{0}), slices.Concat(whole[:ends[0]], whole[ends[1]:])}
	for at := range whole {
		flipped := slices.Clone(whole)
		flipped[at] ^= 1
		spoilt = append(spoilt, flipped, whole[:at])
	}
	for _, content := range spoilt {
		if read(content) == nil {
			t.Errorf("this was taken: %q", content)
		}
	}
}

func TestTheFirstLineNamesTheFormatOfTheLevel(t *testing.T) {
	for level, want := range map[model.Level]string{0: "ramify backup 1\n", model.Level2: "ramify backup 2\n"} {
		var file bytes.Buffer
		if err := NewWriter(&file, level).Close(); err != nil || !strings.HasPrefix(file.String(), want) {
			t.Errorf("level %d gave %q, %v", level, &file, err)
		}
		if err := Read(&file, nil); err != nil {
			t.Errorf("level %d: %v", level, err)
		}
	}
}
