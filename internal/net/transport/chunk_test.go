package transport

import (
	"bytes"
	"errors"
	"io"
	"net"
	"reflect"
	"testing"
	"testing/iotest"
	"testing/synctest"
)

// readChunksNaively is the twin of readChunks that has all of the input at once.
func readChunksNaively(input []byte) (lanes [laneCount][]byte, err error) {
	for len(input) > 0 {
		if len(input) < 4 {
			return lanes, io.ErrUnexpectedEOF
		}
		lane, length, rest := input[0], int(input[1])<<16|int(input[2])<<8|int(input[3]), input[4:]
		if lane > 1 || length < 1 || length > 65536 {
			return lanes, errBadChunk
		}
		lanes[lane] = append(lanes[lane], rest[:min(length, len(rest))]...)
		if len(rest) < length {
			return lanes, io.ErrUnexpectedEOF
		}
		input = rest[length:]
	}
	return lanes, io.EOF
}

func FuzzChunkReaderMatchesItsTwin(f *testing.F) {
	for _, seed := range []string{
		"", "\x00\x00\x00\x02hi\x01\x00\x00\x01!", "\x00\x00", "\x01\x00\x00\x05cut", "\x02\x00\x00\x01x",
		"\x00\x00\x00\x00", "\x01\x01\x00\x01x", "GET / HTTP/1.1\r\n", "\x01\x00\x10\x00" + string(make([]byte, 4096)),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		want, wantErr := readChunksNaively(input)
		for _, cut := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader} {
			var got [laneCount][]byte
			err := readChunks(cut(bytes.NewReader(input)), func(lane Lane, p []byte) error {
				got[lane] = append(got[lane], p...)
				return nil
			})
			if !errors.Is(err, wantErr) || !reflect.DeepEqual(got, want) {
				t.Fatalf("got %q and %v, want %q and %v", got, err, want, wantErr)
			}
		}
	})
}

// steppedStream finishes a chunk only when the test takes its lane.
type steppedStream struct {
	io.ReadCloser
	lanes chan Lane
}

func (s steppedStream) writeChunk(header, _ []byte) error {
	s.lanes <- Lane(header[0])
	return nil
}

func TestControlWaitsForOneChunkAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stream := steppedStream{io.NopCloser(nil), make(chan Lane)}
		c := newStreamConn(stream, peerInfo{})
		start(func() error { return c.Write(Data, make([]byte, 3*maxChunkBytes)) })
		synctest.Wait()
		start(func() error { return c.Write(Control, []byte("beat")) })
		synctest.Wait()
		got := [...]Lane{<-stream.lanes, <-stream.lanes, <-stream.lanes, <-stream.lanes}
		if got != [...]Lane{Data, Control, Data, Data} {
			t.Errorf("chunks went in the order %v", got)
		}
	})
}

type countingSocket struct {
	net.Conn
	writes int
}

func (s *countingSocket) Write(p []byte) (int, error) {
	s.writes++
	return len(p), nil
}

func TestTLSWritesAChunkInOneSystemCall(t *testing.T) {
	client, _ := pair(t, KindTLS)
	socket := &client.(*streamConn).stream.(*tlsStream).socket
	counter := &countingSocket{Conn: socket.Conn}
	socket.Conn = counter
	for _, c := range []struct{ bytes, writes int }{{8000, 1}, {maxRecordBytes, 1}, {4 * maxChunkBytes, 4}} {
		counter.writes = 0
		check(t, client.Write(Data, make([]byte, c.bytes)))
		if counter.writes != c.writes {
			t.Errorf("%d bytes took %d writes, want %d", c.bytes, counter.writes, c.writes)
		}
	}
}
