package transport

import (
	"bytes"
	"crypto/tls"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// resetToken sends a packet of an unknown connection, and returns the token that ends the answer.
func resetToken(t *testing.T, l Listener, connectionID string) []byte {
	socket := must(net.Dial("udp", l.Addr()))
	defer socket.Close()
	packet := make([]byte, 100)
	copy(packet, "\x40"+connectionID)
	must(socket.Write(packet))
	check(t, socket.SetReadDeadline(time.Now().Add(patience)))
	n, err := socket.Read(packet)
	check(t, err)
	return packet[n-16 : n]
}

func TestAResetTokenIsOfOneListenerAndEightBytesOfConnectionID(t *testing.T) {
	one, other := listen(t, "127.0.0.1:0"), listen(t, "127.0.0.1:0")
	token := resetToken(t, one, "12345678")
	if !bytes.Equal(token, resetToken(t, one, "123456789")) || bytes.Equal(token, resetToken(t, one, "1234567x")) {
		t.Error("a connection's ID does not have eight bytes")
	}
	if bytes.Equal(token, resetToken(t, other, "12345678")) {
		t.Error("another listener with the same key gives the token away")
	}
}

func TestAServerThatChoosesItsConfigurationLateWritesFullRecords(t *testing.T) {
	late := &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return serverTLS(), nil }}
	l := must(Listen("127.0.0.1:0", late, resetKey, roomy))
	defer l.Close()
	client := must(tls.Dial("tcp", l.Addr(), clientTLS(nil)))
	defer client.Close()
	server := must(l.Accept())
	defer server.Close()
	check(t, server.Write(Data, make([]byte, 8000)))
	// One Read gives one record at most.
	if n := must(client.Read(make([]byte, maxRecordBytes))); n != chunkHeaderBytes+8000 {
		t.Errorf("the first record has %d bytes", n)
	}
}

func TestALongSocketPathIsNamedAsTheCause(t *testing.T) {
	path := filepath.Join(filepath.Dir(socketPath(t)), strings.Repeat("s", 120))
	_, listening := ListenUnix(path, roomy)
	_, dialling := Dial(t.Context(), unixScheme+path, nil)
	for _, err := range []error{listening, dialling} {
		if err == nil || !strings.Contains(err.Error(), "choose one of at most 103") {
			t.Errorf("got %v", err)
		}
	}
}
