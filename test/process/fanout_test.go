//go:build unix

package process

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestEachReaderBehindTwoProxiesGetsItsSelectionInOrder(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"fanout", "broadcast"} {
		t.Run(mode, func(t *testing.T) {
			c, queue := startCluster(t), mode+"/flights"
			last := c.addProxy(c.addProxy())
			flights := append(generateFlights(), closingFlights...)

			var readers []*command
			for _, s := range selections {
				args := append([]string{queue, "-n", strconv.Itoa(len(s.lines(flights)))}, s.flags...)
				if mode == "fanout" {
					args = append(args, "--app", s.name)
				}
				readers = append(readers, c.get(last, append(args, "--ack-on-write")...))
			}
			c.put(anyNode, everything.lines(flights), append([]string{queue}, putFlightFlags...)...)

			for i, s := range selections {
				wantLines(t, s.name, readers[i].finish(), s.lines(flights))
				if said := readers[i].stderr.lines(); !slices.Equal(said, []string{"ready"}) {
					t.Errorf("%s said %q, want only that it was ready", s.name, said)
				}
			}
		})
	}
}

func TestSlowlyFiftyAppsTakeAboutTheDiskOfOne(t *testing.T) {
	testcluster.OnlyIfSlow(t)
	t.Parallel()
	lines := everything.lines(generateFlights())
	one, fifty := bytesStoredFor(t, 1, lines), bytesStoredFor(t, 50, lines)
	t.Logf("%d bytes with one app and %d with fifty: %.3f times", one, fifty, float64(fifty)/float64(one))

	// The comparison means nothing if the bodies have gone, or are dwarfed by space that is only reserved.
	if copies := float64(one) / float64(len(strings.Join(lines, ""))); copies < 3 || copies > 9 {
		t.Errorf("three nodes hold %.1f times the bytes of the bodies", copies)
	}
	if fifty*10 > one*12 {
		t.Error("fifty apps take more than 1.2 times the disk of one")
	}
}

// bytesStoredFor measures a new cluster after some apps have acked every line.
func bytesStoredFor(t *testing.T, apps int, lines []string) (total int64) {
	const queue = "fanout/flights"
	c := startCluster(t)
	last := c.addProxy(c.addProxy())
	var readers []*command
	// To wait for the reader of each pipe, line by line, would take both cores for a minute.
	for app := range apps {
		readers = append(readers, c.get(last, queue, "--app", fmt.Sprint("app-", app), "--ack-on-write", "-n", strconv.Itoa(len(lines))))
	}
	c.put(anyNode, lines, append([]string{queue}, putFlightFlags...)...)
	for _, reader := range readers {
		wantLines(t, reader.name, reader.finish(), lines)
	}
	for _, app := range c.info(queue).Apps {
		if app.Lag != 0 {
			t.Errorf("app %s has a lag of %d after its get has exited", app.Name, app.Lag)
		}
	}
	c.must(c.WaitHealthy(c.ctx))

	for _, node := range c.Nodes {
		node.Kill()
	}
	for _, node := range c.Nodes {
		c.must(filepath.WalkDir(node.DataDir, func(_ string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			info, err := entry.Info()
			if err == nil {
				total += info.Size()
			}
			return err
		}))
	}
	return total
}
