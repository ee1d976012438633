package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/url"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/server/console"
	"github.com/ramify-mq/ramify/server/web"
)

func newConsoleCommand() *cobra.Command {
	var flags adminFlags
	var serve bool
	var port uint16
	cmd := flags.addTo(&cobra.Command{
		Use:   "console",
		Short: "Print an address that signs in to the web console",
		Long: `Print an address of the web console on the node or proxy that answers. It signs in once, within
5 minutes, and holds no token. The session has the rights of this command's token, and ends with it.

If a browser cannot reach that server's HTTP listener, --serve runs the console here, on loopback,
until it is interrupted.`,
		Example: `  ramify console
  open "$(ramify console)"
  ramify console --serve --token @admin.token`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if serve {
				return serveConsole(cmd.Context(), &flags, port)
			}
			if cmd.Flags().Changed("port") {
				return usageErrorf("--port is for --serve")
			}
			return flags.call(cmd.Context(), printConsoleAddress)
		},
	})
	cmd.Flags().BoolVar(&serve, "serve", false, "serve the console from this process, on loopback")
	cmd.Flags().Uint16Var(&port, "port", 0, "the `PORT` for --serve (default any that is free)")
	return cmd
}

func printConsoleAddress(ctx context.Context, admin client.Admin) error {
	ticket, err := admin.ConsoleTicket(ctx)
	if err != nil {
		return err
	}
	here, _ := os.Hostname()
	if advice := consoleAdvice(ticket, here); advice != "" {
		fmt.Fprintln(os.Stderr, printableLines(advice))
	}
	_, err = fmt.Println(printableLines(ticket.URL))
	return err
}

// consoleAdvice says how to reach the console, if a browser on this machine, named here, cannot simply open its address.
func consoleAdvice(ticket client.ConsoleTicket, here string) string {
	address, err := url.Parse(ticket.URL)
	switch {
	case ticket.ClusterCertificate:
		return fmt.Sprintf("%s serves HTTPS with the cluster's certificate, which browsers do not accept.\n"+
			"Run `ramify console --serve` to serve the console here, or give %[1]s --tls-cert and --tls-key.", ticket.Server)
	case err == nil && console.IsLoopback(address.Hostname()) && ticket.Machine != here:
		return fmt.Sprintf("This address is on the loopback of the machine %s, where %s runs.\n"+
			"Run `ramify console --serve` to serve the console here, or first open a tunnel: ssh -N -L %s:%[3]s %[1]s",
			ticket.Machine, ticket.Server, address.Host)
	case err == nil && address.Scheme == "http" && !console.IsLoopback(address.Hostname()):
		return fmt.Sprintf("%s serves HTTP without TLS, so the network could read this session.\n"+
			"Replace http://%s with a load balancer's address that leads to this very server, or run `ramify console --serve`.", ticket.Server, address.Host)
	}
	return ""
}

func serveConsole(ctx context.Context, flags *adminFlags, port uint16) error {
	config, err := flags.config()
	if err != nil {
		return err
	}
	// A wrong token is better refused here than in the browser.
	if _, err := fetch(ctx, flags, client.Admin.Status); err != nil {
		return err
	}
	token, err := auth.ParseToken(config.Token)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(int(port))))
	if err != nil {
		return fmt.Errorf("--port: %w", err)
	}
	// A session ends with the token that it signed in with, so it gets no TokenSource.
	dial := func(ctx context.Context, token string) (*client.Client, error) {
		return client.Dial(ctx, client.Config{Token: token, Addrs: config.Addrs, Name: config.Name})
	}
	pages := console.New(console.Config{Dial: dial})
	defer pages.Close()
	failed := make(chan error, 1)
	server := web.Serve(listener, web.Config{Handler: pages, Limits: web.DefaultLimits, Log: log.New(io.Discard, "", 0)},
		func(err error) { failed <- err })
	defer server.Close()

	fmt.Fprintln(os.Stderr, "Serving the console until interrupted.")
	if _, err := fmt.Println("http://" + listener.Addr().String() + pages.Ticket(config.Token, token.Expires)); err != nil {
		return err
	}
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil
	}
}
