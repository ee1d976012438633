package limits

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"
)

// joinByWebSocket and joinByEvents each make one attempt to be admitted on a new connection.
func joinByWebSocket(s site, socket net.Conn) error {
	if _, _, err := (ws.Dialer{}).Upgrade(socket, &url.URL{Host: "test", Path: "/v1/ws"}); err != nil {
		return err
	}
	if err := wsutil.WriteClientText(socket, fmt.Appendf(nil, `{"op":"hello","token":%q}`, s.token)); err != nil {
		return err
	}
	answer, err := wsutil.ReadServerText(socket)
	if err == nil && !bytes.Contains(answer, []byte("welcome")) {
		return errors.New(string(answer))
	}
	return err
}

func joinByEvents(s site, socket net.Conn) error {
	fmt.Fprintf(socket, "GET /v1/queues/broadcast/crowd/events HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer %s\r\n\r\n", s.token)
	answer, err := http.ReadResponse(bufio.NewReader(socket), nil)
	if err == nil && answer.StatusCode != http.StatusOK {
		return errors.New(answer.Status)
	}
	return err
}

func TestACrowdThatComesAtOnceIsAdmitted(t *testing.T) {
	onlyIfLarge(t)
	const crowd, attempts = 15_000, 3
	for name, join := range map[string]func(site, net.Conn) error{"WebSockets": joinByWebSocket, "event streams": joinByEvents} {
		t.Run(name, func(t *testing.T) {
			s := start(t, 1024)
			var failures, keptOut atomic.Int64
			var joining sync.WaitGroup
			for range crowd {
				joining.Go(func() {
					for range attempts {
						socket, err := new(net.Dialer).DialContext(s.ctx, "tcp", strings.TrimPrefix(s.http, "http://"))
						if err == nil {
							_ = socket.SetDeadline(time.Now().Add(time.Minute))
							t.Cleanup(func() { socket.Close() })
							if err = join(s, socket); err == nil {
								return
							}
							socket.Close()
						}
						if failures.Add(1) <= 3 {
							t.Log(err)
						}
						time.Sleep(time.Second)
					}
					keptOut.Add(1)
				})
			}
			joining.Wait()
			t.Logf("%d attempts failed", failures.Load())
			if keptOut.Load() > 0 || s.metric("ramify_ready") != 1 {
				t.Errorf("%d of %d were kept out", keptOut.Load(), crowd)
			}
		})
	}
}
