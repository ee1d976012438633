package server

import "github.com/ramify-mq/ramify/server/door/ws"

// startWebSockets makes the WebSocket door, which every server has, since its main port serves it too.
func (s *Server) startWebSockets() {
	limits, allowed := ws.DefaultLimits, s.config.OrDefaults()
	limits.Strangers = allowed.MaxHandshakes
	limits.Subscriptions = allowed.MaxConsumers
	limits.FrameBytes = min(limits.FrameBytes, s.config.largestRequest())
	s.webSockets = ws.New(ws.Config{Broker: s.doors, Admit: s.ingress.AdmitClient, Origins: s.config.origins(), Memory: s.budget, Limits: limits,
		Servers: func() []string { return s.proc.View().Addrs() },
		Ready:   func() bool { return s.role.cutOff() == "" }})
	s.proc.Go(func() {
		<-s.proc.Context().Done()
		s.webSockets.Close()
	})
}
