package netlab

import (
	"encoding/binary"
	"io"
	"testing"
	"testing/synctest"
	"time"
)

func TestALinkDelaysEveryPacketInOrderAndLosesItsShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const packets = 10_000
		link, start := Link{Delay: 20 * time.Millisecond, Loss: 0.1}, time.Now()
		from, in := io.Pipe()
		out, to := io.Pipe()
		go func() {
			defer in.Close()
			for range packets {
				time.Sleep(time.Millisecond)
				_ = binary.Write(in, binary.LittleEndian, time.Since(start))
			}
		}()
		go func() {
			defer to.Close()
			link.carry(from, to)
		}()
		came := 0
		for sent := time.Duration(0); binary.Read(out, binary.LittleEndian, &sent) == nil; came++ {
			if took := time.Since(start) - sent; took != link.Delay {
				t.Errorf("a packet took %v", took)
			}
		}
		// This is ten standard deviations.
		if came < 8700 || came > 9300 {
			t.Errorf("%d of %d came", came, packets)
		}
	})
}
