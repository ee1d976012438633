package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"

	"github.com/ramify-mq/ramify/internal/net/auth"
)

// maxRecordBytes is the most that one TLS record carries.
const maxRecordBytes = 16 << 10

// withFullRecords returns a copy of conf that does not split a connection's first writes into small records.
func withFullRecords(conf *tls.Config) *tls.Config {
	conf = conf.Clone()
	conf.DynamicRecordSizingDisabled = true
	// What this returns replaces every setting of conf.
	if choose := conf.GetConfigForClient; choose != nil {
		conf.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			chosen, err := choose(hello)
			if chosen != nil {
				chosen = withFullRecords(chosen)
			}
			return chosen, err
		}
	}
	return conf
}

func dialTLS(ctx context.Context, server netip.AddrPort, conf *tls.Config) (Conn, error) {
	dialer := net.Dialer{Timeout: handshakeTimeout}
	if WantsSmallSegments(ctx) {
		dialer.Control = limitSegments
	}
	socket, err := dialer.DialContext(ctx, "tcp", server.String())
	if errors.Is(err, errRefused) {
		return nil, errNothingListens
	}
	if err != nil {
		return nil, err
	}
	stream, err := handshakeTLS(ctx, socket, tls.Client, withFullRecords(conf))
	if err != nil {
		return nil, explainBusy(err)
	}
	return stream.lanes(), nil
}

// handshakeTLS takes over socket, and closes it on failure. side is tls.Client or tls.Server.
func handshakeTLS(ctx context.Context, socket net.Conn, side func(net.Conn, *tls.Config) *tls.Conn, conf *tls.Config) (*tlsStream, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	LimitUnsent(socket)
	stream := &tlsStream{}
	stream.socket.open(NewDivertible(socket), socket)
	stream.secured = side(&stream.socket, conf)
	if err := stream.secured.HandshakeContext(ctx); err != nil {
		answerPlainHTTP(err)
		socket.Close()
		return nil, err
	}
	return stream, nil
}

type tlsStream struct {
	socket  gatheringSocket
	secured *tls.Conn
}

// lanes makes a Conn of a stream whose handshake is done.
func (s *tlsStream) lanes() Conn {
	peer := peerInfo{kind: KindTLS, addr: s.socket.RemoteAddr().String()}
	peer.member, peer.certified = auth.PeerMember(s.secured.ConnectionState())
	return newStreamConn(s, peer)
}

func (s *tlsStream) Read(p []byte) (int, error) { return s.secured.Read(p) }

// Close skips TLS's closing alert, which would wait for a peer that is not reading. Frames above show any truncation.
func (s *tlsStream) Close() error { return s.socket.Close() }

func (s *tlsStream) layers() (io.Writer, *gatheringSocket) { return s.secured, &s.socket }

func (s *tlsStream) writeChunk(header, payload []byte) error {
	scratch := borrowBuffer()
	defer scratch.release()
	if len(header)+len(payload) <= maxRecordBytes {
		_, err := s.secured.Write(append(append(scratch[:0], header...), payload...))
		return err
	}
	// Here a record for the header alone costs less than a copy of the payload.
	s.socket.gather(scratch)
	_, err := s.secured.Write(header)
	if err == nil {
		_, err = s.secured.Write(payload)
	}
	if flushErr := s.socket.flush(); err == nil {
		err = flushErr
	}
	return err
}

// smallSegmentBytes fits, with its headers, in the 1280 bytes that every IPv6 path carries. QUIC starts at the same size.
const smallSegmentBytes = 1200

type smallSegmentsKey struct{}

// WithSmallSegments makes a TCP connection that is dialled under ctx use small segments, in both directions.
// It then works on a path that loses large packets without a word, where Linux would resend them for ever.
// A new QUIC connection needs no such help, since it tries each larger size before it relies on it.
func WithSmallSegments(ctx context.Context) context.Context {
	return context.WithValue(ctx, smallSegmentsKey{}, true)
}

// WantsSmallSegments reports whether ctx comes from WithSmallSegments.
func WantsSmallSegments(ctx context.Context) bool { return ctx.Value(smallSegmentsKey{}) != nil }
