package ports

import (
	"fmt"
	"io"
	"net"
	"os"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestNoPortIsEphemeralOrTheHTTPPortOfAnother(t *testing.T) {
	lowestEphemeral := 32768
	if text, err := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range"); err == nil {
		must(fmt.Sscan(string(text), &lowestEphemeral))
	}
	if lowestEphemeral < 32768 {
		t.Skipf("this system's ephemeral ports start at %d, lower than by default", lowestEphemeral)
	}
	seen := map[int]bool{}
	for i := range count {
		for _, port := range []int{portAt(i), portAt(i) + httpAbove} {
			if seen[port] || port >= lowestEphemeral {
				t.Fatalf("port %d is used twice, or is not below %d", port, lowestEphemeral)
			}
			seen[port] = true
		}
	}
}

func TestAReservedPortIsPassedOverThoughNothingListensOnIt(t *testing.T) {
	start := 0
	held := must(reserveFrom(start))
	defer held.Release()
	other := must(reserveFrom(start))
	defer other.Release()
	if other.Port == held.Port {
		t.Fatalf("port %d was reserved twice", held.Port)
	}
}

func TestItsHolderCanListenOnAPortAndNobodyReservesItThen(t *testing.T) {
	for name, listen := range map[string]func(port int) (io.Closer, error){
		"UDP":  func(port int) (io.Closer, error) { return net.ListenPacket("udp", addrOf(port)) },
		"TCP":  func(port int) (io.Closer, error) { return net.Listen("tcp", addrOf(port)) },
		"HTTP": func(port int) (io.Closer, error) { return net.Listen("tcp", addrOf(port+httpAbove)) },
	} {
		held := must(Reserve())
		socket := must(listen(held.Port))
		held.Release()
		if again, err := reserve(held.Port); err == nil {
			again.Release()
			t.Errorf("port %d was reserved while it was in use for %s", held.Port, name)
		}
		socket.Close()
	}
}
