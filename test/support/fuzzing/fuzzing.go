// Package fuzzing has what the fuzz targets of all parsers share.
package fuzzing

import (
	"runtime/metrics"
	"testing"
)

const (
	// bytesPerByte is about what the smallest element of a list becomes in memory, while its slice grows.
	bytesPerByte = 1024
	// slackBytes covers first uses, and the runtime's counting of small objects a span at a time.
	slackBytes = 4 << 20
)

// WithinMemory fails the test if parse allocates more than its input can account for, as it would by trusting a size.
// It counts for the whole process, so the test may not be parallel.
func WithinMemory(t *testing.T, inputBytes int, parse func()) {
	t.Helper()
	before := allocated()
	parse()
	if used := allocated() - before; used > slackBytes+bytesPerByte*uint64(inputBytes) {
		t.Fatalf("%d bytes of input took %d bytes of memory", inputBytes, used)
	}
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
