package server

import (
	"cmp"
	"strings"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/server/door/ws"
	"github.com/ramify-mq/ramify/server/metrics"
	"github.com/ramify-mq/ramify/server/web"
)

// webSocketDoor is an openDoor.
type webSocketDoor struct {
	*ws.Door
	// mainPort has the main port's HTTP connections until they are WebSockets. It is nil on a test's Network.
	mainPort *web.Server
}

// startWebSockets makes the WebSocket door, which every server has, since its main port serves it too.
func (s *Server) startWebSockets() {
	limits, allowed := ws.DefaultLimits, s.config.OrDefaults()
	limits.Strangers = allowed.MaxHandshakes
	limits.Subscriptions = allowed.MaxConsumers
	limits.FrameBytes = min(limits.FrameBytes, s.config.largestRequest())
	opened := ws.New(ws.Config{Broker: s.doors, Admit: s.ingress.AdmitClient, Origins: s.config.origins(), Memory: s.budget, Limits: limits,
		Servers: func() []string { return s.proc.View().Addrs() },
		Ready:   func() bool { return s.role.cutOff() == "" }})
	s.webSockets = &webSocketDoor{Door: opened}
	s.openDoors = append(s.openDoors, s.webSockets)
}

// WebSocketURL is where a server takes WebSockets: at the URL of its HTTP listener, or if that is empty at its main address.
func WebSocketURL(httpURL, addr string) string {
	return "ws" + strings.TrimPrefix(cmp.Or(httpURL, "https://"+addr), "http") + ws.Path
}

func (*webSocketDoor) nameAt(string) string { return "websocket" }

func (d *webSocketDoor) measure(m *metrics.Snapshot) { m.WebSockets = *d.Counts() }

func (d *webSocketDoor) Drain(patience time.Duration) {
	var draining sync.WaitGroup
	if d.mainPort != nil {
		draining.Go(func() { d.mainPort.Drain(patience) })
	}
	d.Door.Drain(patience)
	draining.Wait()
}

func (d *webSocketDoor) Close() {
	if d.mainPort != nil {
		d.mainPort.Close()
	}
	d.Door.Close()
}
