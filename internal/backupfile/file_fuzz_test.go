package backupfile

import (
	"bytes"
	"testing"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/test/support/fuzzing"
)

// FuzzEnvelope takes a file only if the writer would have made those very bytes. test/formats fuzzes what the records hold.
func FuzzEnvelope(f *testing.F) {
	var seed bytes.Buffer
	w := NewWriter(&seed, model.LatestLevel)
	_ = w.Write(Record{State, 0, []byte("topology")})
	_ = w.Write(Record{Entries, 1, []byte("entries")})
	_ = w.Close()
	f.Add(seed.Bytes())
	f.Add([]byte(magic(1) + "\x01\x00\x00\x00\x00\xff\xff\xff\x00"))
	f.Fuzz(func(t *testing.T, file []byte) {
		var copied bytes.Buffer
		w := NewWriter(&copied, model.LatestLevel)
		fuzzing.WithinMemory(t, len(file), func() {
			if Read(bytes.NewReader(file), w.Write) == nil && (w.Close() != nil || !bytes.Equal(copied.Bytes(), file)) {
				t.Fatalf("it was taken, and written again as %x", copied.Bytes())
			}
		})
	})
}
