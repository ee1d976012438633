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

func (s *Server) mountConsole(mux *http.ServeMux) {
	s.console = console.New(func(ctx context.Context, token string) (*client.Client, error) {
		return s.DialLocal(ctx, client.Config{Token: token, Name: "console"})
	})
	s.proc.Go(func() {
		<-s.proc.Context().Done()
		s.console.Close()
	})
	mux.Handle("/{$}", s.console)
	mux.Handle(console.Path, s.whenServing(s.console))
}

func (s *Server) consoleTicket(token string, expires time.Time) (client.ConsoleTicket, error) {
	if s.web == nil {
		return client.ConsoleTicket{}, model.Errorf(model.CodeNotFound,
			"%s serves no HTTP, and so no console: start it with --http, or run \"ramify console --serve\"", s.proc.Self.Name)
	}
	machine, _ := os.Hostname()
	return client.ConsoleTicket{URL: s.proc.Self.HTTP + s.console.Ticket(token, expires), Server: s.proc.Self.Name, Machine: machine,
		ClusterCertificate: s.httpsOnly && s.userCertificate == nil}, nil
}
