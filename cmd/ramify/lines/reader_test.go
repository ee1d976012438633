package lines

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"
)

func inUTF16(order binary.AppendByteOrder, text string) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		encoded = order.AppendUint16(encoded, unit)
	}
	return string(encoded)
}

// readAll returns each line as "number:text", and the error that ended them unless it is io.EOF.
func readAll(r interface {
	Next() ([]byte, error)
	Number() int
}) (numbered []string, err error) {
	for {
		line, err := r.Next()
		if errors.Is(err, io.EOF) {
			return numbered, nil
		} else if err != nil {
			return numbered, err
		}
		numbered = append(numbered, fmt.Sprintf("%d:%s", r.Number(), line))
	}
}

func TestTheWayATextWasSavedChangesNothing(t *testing.T) {
	const plain = "a\n\n é😀 \n \t\nlast"
	windows := strings.ReplaceAll(plain, "\n", "\r\n") + "\r\n"
	want := []string{"1:a", "3: é😀 ", "5:last"}
	for name, text := range map[string]string{
		"plain":        plain,
		"ended":        plain + "\n\n",
		"CRLF":         windows,
		"CRCRLF":       strings.ReplaceAll(windows, "\r", "\r\r"),
		"marked":       byteOrderMark + windows,
		"joined files": byteOrderMark + strings.Replace(plain, "last", byteOrderMark+"last", 1),
		"UTF-16LE":     inUTF16(binary.LittleEndian, windows),
		"UTF-16BE":     inUTF16(binary.BigEndian, plain),
	} {
		for _, input := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			if got, err := readAll(NewReader(input, 8)); err != nil || !slices.Equal(got, want) {
				t.Errorf("%s: got %q, %v", name, got, err)
			}
		}
	}
}

func TestBytesThatAreNotTextPassUnchanged(t *testing.T) {
	for text, want := range map[string][]string{
		"\xff\x00\r\x01\n\xfe\xff\n": {"1:\xff\x00\r\x01", "2:\xfe\xff"},
		"caf\xe9\n10%\r20%":          {"1:caf\xe9", "2:10%\r20%"},
		"a\x00b\nPK\x03\x04":         {"1:a\x00b", "2:PK\x03\x04"},
		"PK\r":                       {"1:PK"},
	} {
		if got, err := readAll(NewReader(strings.NewReader(text), 10)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}

func TestInputThatCannotBeReadIsRefusedAtItsLine(t *testing.T) {
	for name, c := range map[string]struct {
		input io.Reader
		line  int
		cause string
	}{
		"CR alone":      {strings.NewReader("a\rb\r"), 1, "CR alone"},
		"much CR alone": {strings.NewReader(strings.Repeat("a\r", readBufferBytes)), 1, "CR alone"},
		"failed read":   {io.MultiReader(strings.NewReader("a\nhal"), iotest.ErrReader(errors.New("bad disk"))), 2, "bad disk"},
	} {
		r := NewReader(c.input, 100)
		if got, err := readAll(r); err == nil || !strings.Contains(err.Error(), c.cause) || r.Number() != c.line || len(got) != c.line-1 {
			t.Errorf("%s: got %q, and at line %d %v", name, got, r.Number(), err)
		}
	}
}

func TestTheLimitIsExact(t *testing.T) {
	for _, limit := range []int{5, readBufferBytes - 1, readBufferBytes, 3 * readBufferBytes} {
		full := strings.Repeat("x", limit)
		r := NewReader(strings.NewReader(byteOrderMark+full+"\r\n"+full+"y\nz\n"), limit)
		got, err := readAll(r)
		if !slices.Equal(got, []string{"1:" + full}) || !errors.Is(err, ErrTooLong) || r.Number() != 2 {
			t.Errorf("limit %d: got %d lines, and at line %d %v", limit, len(got), r.Number(), err)
		}
	}
}

func TestAnEndlessLineIsRefusedWithoutBeingRead(t *testing.T) {
	input := strings.NewReader(strings.Repeat("x", 20*readBufferBytes))
	_, err := NewReader(input, readBufferBytes).Next()
	if read := input.Size() - int64(input.Len()); !errors.Is(err, ErrTooLong) || read > 2*readBufferBytes {
		t.Errorf("got %v after %d bytes", err, read)
	}
}

type forbiddenReader struct{ t *testing.T }

func (f forbiddenReader) Read([]byte) (int, error) {
	f.t.Error("the reader waited for more than the line")
	return 0, io.EOF
}

func TestALineIsReturnedWithoutWaitingForMore(t *testing.T) {
	for _, text := range []string{"a\n", "\xffa\n", "\x00\n", inUTF16(binary.LittleEndian, "a\n")} {
		if _, err := NewReader(io.MultiReader(strings.NewReader(text), forbiddenReader{t}), 10).Next(); err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
}
