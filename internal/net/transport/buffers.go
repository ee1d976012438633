package transport

import (
	"os"
	"strconv"
	"strings"
)

// WantedBufferBytes is what quic-go asks for each way of a UDP socket. With less, packets are lost in a burst.
const WantedBufferBytes = 7 << 20

// BufferLimit is the largest socket buffer that this host gives an unprivileged process, or 0 if that is not known.
func BufferLimit() int64 {
	read := func(name string) int64 {
		// Only Linux has these files, and an error leaves 0.
		text, _ := os.ReadFile("/proc/sys/net/core/" + name)
		limit, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
		return limit
	}
	return min(read("rmem_max"), read("wmem_max"))
}
