//go:build unix

package limits

import (
	"context"
	"encoding/binary"
	"flag"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/test/support/program"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

var stateEntries = flag.Int("entries", 2_000_000, "the number of entries in the large state queue")

func bytesUnder(dir string) (bytes int64) {
	// A file may be deleted during the walk.
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			bytes += info.Size()
		}
		return nil
	})
	return bytes
}

func TestALargeStateQueueStaysWithinMemoryAndDisk(t *testing.T) {
	onlyIfLarge(t)
	const memory, queue, bodyBytes, replacements, activeSegment = 512, "state/large", 100, 10, 32 * mib
	ctx, cancel := context.WithTimeout(t.Context(), 4*patience)
	defer cancel()
	dir := t.TempDir()
	cluster := Must(launch.Start(ctx, launch.Config{Binary: program.Path, Dir: dir, Nodes: 1, Flags: []string{"--memory", strconv.Itoa(memory) + "MiB"}}))(t)
	defer cluster.Close()
	s := site{T: t, Cluster: cluster, ctx: ctx}
	s.client = s.dial()

	// After the first pass the keys are drawn at random, so some entries outlive every neighbour.
	producer := Must(s.client.Producer(ctx, queue, client.ProducerOptions{StopAtFailure: true}))(t)
	random, newest := rand.New(rand.NewPCG(1, 2)), make([]uint64, *stateEntries)
	var peakDisk int64
	began := time.Now()
	for n := range (1 + replacements) * len(newest) {
		key := n
		if n >= len(newest) {
			key = random.IntN(len(newest))
		}
		newest[key] = uint64(n)
		body := make([]byte, bodyBytes)
		binary.BigEndian.PutUint64(body, uint64(n))
		if _, err := producer.PutAsync(ctx, client.Message{Key: strconv.Itoa(key), Body: body}); err != nil {
			t.Fatal(err)
		}
		if n%100_000 == 0 {
			peakDisk = max(peakDisk, bytesUnder(dir))
		}
	}
	s.check(producer.Close())
	info := Must(s.Admin().Queue(ctx, queue))(t)
	live := info.BacklogBytes
	t.Logf("the batches that have live entries take %d MiB", info.Bytes/mib)
	t.Logf("the puts took %v. %d MiB are live, and the disk has %d MiB, after a peak of %d", time.Since(began), live/mib, bytesUnder(dir)/mib, peakDisk/mib)
	for began = time.Now(); bytesUnder(dir) > max(3*live, 2*live+activeSegment); time.Sleep(time.Second) {
		s.check(ctx.Err())
	}
	t.Logf("%v later the disk has %d MiB", time.Since(began), bytesUnder(dir)/mib)

	found := 0
	for m, err := range s.client.Peek(ctx, queue, client.PeekOptions{}) {
		key, _ := strconv.Atoi(Must(m, err)(t).Key)
		if m.Offset != newest[key] || binary.BigEndian.Uint64(m.Body) != m.Offset {
			t.Fatalf("entry %d is at offset %d, and its newest message was at %d", key, m.Offset, newest[key])
		}
		found++
	}
	peak := Must(s.Nodes[0].Usage())(t).PeakRSS / mib
	t.Logf("the node's peak was %d MiB", peak)
	if found != len(newest) || peak > memory {
		t.Errorf("%d of %d entries are kept, in %d of %d MiB", found, len(newest), peak, memory)
	}
}
