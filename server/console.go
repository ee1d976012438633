package server

import (
	"context"
	"net/http"
	"os"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/server/console"
)

func (h *httpListener) mountConsole(mux *http.ServeMux) {
	h.console = console.New(func(ctx context.Context, token string) (*client.Client, error) {
		return h.server.DialLocal(ctx, client.Config{Token: token, Name: "console"})
	})
	h.server.proc.Go(func() {
		<-h.server.proc.Context().Done()
		h.console.Close()
	})
	mux.Handle("/{$}", h.console)
	mux.Handle(console.Path, h.whenServing(h.console))
}

func (s *Server) consoleTicket(token string, expires time.Time) (client.ConsoleTicket, error) {
	if s.http == nil {
		return client.ConsoleTicket{}, model.Errorf(model.CodeNotFound,
			"%s serves no HTTP, and so no console: start it with --http, or run \"ramify console --serve\"", s.proc.Self.Name)
	}
	machine, _ := os.Hostname()
	return client.ConsoleTicket{URL: s.proc.Self.HTTP + s.http.console.Ticket(token, expires), Server: s.proc.Self.Name, Machine: machine,
		ClusterCertificate: s.http.httpsOnly && s.userCertificate == nil}, nil
}
