package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/server/door/redis"
	"github.com/ramify-mq/ramify/server/ingress"
)

// daemonFlags is the flags that serve and proxy share. None has a default value, so that a restarted node can tell which were left out.
type daemonFlags struct {
	config server.Config
	// typed names the flags of the command line, without those that variables have set.
	typed []string
	level logLevel
}

func (d *daemonFlags) addFlags(cmd *cobra.Command) {
	cmd.Long += variablesHelp
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		d.typed = givenFlags(cmd)
		return readVariables(cmd)
	}
	flags := cmd.Flags()
	flags.StringVar(&d.config.Join, "join", "", "join the cluster that made this `TOKEN`, or @FILE")
	flags.StringSliceVar(&d.config.JoinAt, "server", nil, "look for the cluster's nodes at `ADDR,...` too: to join, or after they have moved")
	flags.StringVar(&d.config.Listen, "listen", "", "listen on `HOST:PORT`, UDP and TCP; port 0 is any free one (default "+server.DefaultListen+")")
	flags.StringVar(&d.config.Advertise, "advertise", "", "the `HOST:PORT` at which others reach this process (default from --listen)")
	flags.StringVar(&d.config.Name, "name", "", "the `NAME` shown in status, trees and logs")
	flags.StringVar(&d.config.Socket, "socket", "", "also listen on a Unix socket at `PATH`")
	flags.StringVar(&d.config.Transport, "transport", "", "use only `quic|tls` (default QUIC, then TLS if UDP is blocked)")
	flags.StringVar(&d.config.HTTP, "http", "", "serve HTTP on `HOST:PORT`, with TLS unless on loopback or written http://HOST:PORT; or off, or default: loopback at the --listen port plus 1000")
	flags.StringSliceVar(&d.config.HTTPOrigins, "http-origins", nil, "let pages from `ORIGIN,...` use HTTP and WebSocket, such as https://shop.example; or * for any, or none")
	flags.StringVar(&d.config.Redis, "redis", "", "serve Redis's publish and subscribe on `HOST:PORT`, with TLS unless on loopback (default off)")
	flags.StringVar(&d.config.RedisQueue, "redis-queue", "", "keep Redis's channels in this `QUEUE`: a broadcast, or a stream to lose nothing in a failover (default "+redis.Queue+")")
	flags.StringVar(&d.config.TLSCert, "tls-cert", "", "serve HTTP and Redis with the certificate in this PEM `FILE`, and not the cluster's")
	flags.StringVar(&d.config.TLSKey, "tls-key", "", "the PEM `FILE` with the key of --tls-cert")
	flags.Var(&d.level, "log-level", "log what is at least `debug|info|warn|error`")
	flags.Var((*byteSize)(&d.config.Memory), "memory", "the memory to stay within, such as 512MiB (default 3/4 of a container's limit, or 1GiB)")
	addLimit := func(limit *int, name, usage string, byDefault int) {
		flags.Var((*positiveCount)(limit), name, usage+" (default "+strconv.Itoa(byDefault)+")")
	}
	addLimit(&d.config.MaxConnections, "max-connections", "the most connections of clients, with WebSockets and event streams", ingress.DefaultMaxConnections)
	addLimit(&d.config.MaxConsumers, "max-consumers", "the most consumers and subscriptions of those clients", ingress.DefaultMaxConsumers)
	addLimit(&d.config.MaxHandshakes, "max-handshakes", "the most connections that have yet to show a token", ingress.DefaultMaxHandshakes)
}

// run serves until ctx ends or the server fails. The role is "node" or "proxy".
func (d *daemonFlags) run(ctx context.Context, role string, start func(context.Context, server.Config) (*server.Server, error)) error {
	config := d.config
	config.HTTPUnlessSet = server.HTTPDefault
	config.Logger = newLogger(os.Stderr, isTerminal(os.Stderr), d.level)
	config.MemoryUnlessSet = containerMemory(config.Logger)
	var err error
	if config.Join, err = expandToken(config.Join); err != nil {
		return err
	}
	limitCollector(config.Memory, config.MemoryUnlessSet)
	// A reader of the logs that goes away must not take the server with it.
	signal.Ignore(syscall.SIGPIPE)

	running, err := start(ctx, config)
	if err != nil {
		return startFailure(ctx, err)
	}
	// A node that repeats its last start has only now read the --memory of that.
	limitCollector(running.Memory(), config.MemoryUnlessSet)
	go paceCollector(ctx)
	config.Logger.Info("serving", zap.String("name", running.Name()), zap.String("addr", running.Addr()), zap.String("http", running.HTTP()),
		zap.String("websocket", server.WebSocketURL(running.HTTP(), running.Addr())), zap.String("redis", running.Redis()))
	fmt.Printf("ready %s %s on %s\n", role, running.Name(), running.Addr())
	select {
	case <-ctx.Done():
		config.Logger.Info("stopping")
		running.Shutdown()
		return nil
	case err := <-running.Failed():
		running.Close()
		return err
	}
}

// startFailure gives a failed start its exit code. One that a signal interrupted is no failure.
func startFailure(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	if coded, ok := errors.AsType[*model.Error](err); ok && coded.Code == model.CodeInvalid {
		return asUsage(err)
	}
	return err
}

const variablesHelp = "\n\nEach flag can also be a variable, which the flag overrides: RAMIFY_LISTEN for --listen, RAMIFY_LOG_LEVEL for --log-level."

func variableOf(flag string) string {
	return "RAMIFY_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// readVariables sets each flag that was left out from its variable.
func readVariables(cmd *cobra.Command) (err error) {
	flags := cmd.Flags()
	joining := flags.Changed("join") || os.Getenv(variableOf("join")) != ""
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := variableOf(flag.Name)
		value, isSet := os.LookupEnv(variable)
		switch {
		case !isSet || flag.Changed || flag.Name == "help" || err != nil:
		case value == "" && (flag.Name == "join" || flag.Name == "data"):
			// To go on without either would found a new cluster.
			err = usageErrorf("%s is empty: give it a value, or unset it", variable)
		case value == "":
		case flag.Name == "server" && !joining:
			// It is there for the other commands.
		default:
			if bad := flags.Set(flag.Name, value); bad != nil {
				err = usageErrorf("%s: %w", variable, bad)
			}
		}
	})
	return err
}

// givenFlags names the flags that have been set so far.
func givenFlags(cmd *cobra.Command) (names []string) {
	cmd.Flags().Visit(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	return names
}

// logLevel is the value of --log-level. The zero value is info.
type logLevel zapcore.Level

func (l *logLevel) Type() string   { return "level" }
func (l *logLevel) String() string { return zapcore.Level(*l).String() }

func (l *logLevel) Set(text string) error {
	level, err := zapcore.ParseLevel(text)
	if err != nil || level > zapcore.ErrorLevel {
		return errors.New("give debug, info, warn or error")
	}
	*l = logLevel(level)
	return nil
}

// newLogger writes text for a person at a terminal, and otherwise JSON. Of the lines with one message it keeps the
// first 100 in a second and then one in 100, so that a crowd of failing clients cannot fill a disk.
func newLogger(out zapcore.WriteSyncer, terminal bool, level logLevel) *zap.Logger {
	format := zap.NewProductionEncoderConfig()
	format.EncodeTime, format.EncodeDuration = zapcore.RFC3339NanoTimeEncoder, zapcore.StringDurationEncoder
	encoder := zapcore.NewJSONEncoder(format)
	if terminal {
		format.EncodeTime, format.EncodeLevel = zapcore.TimeEncoderOfLayout(time.TimeOnly), zapcore.CapitalLevelEncoder
		format.ConsoleSeparator = " "
		encoder = zapcore.NewConsoleEncoder(format)
	}
	return zap.New(zapcore.NewSamplerWithOptions(zapcore.NewCore(encoder, zapcore.Lock(out), zapcore.Level(level)), time.Second, 100, 100))
}
