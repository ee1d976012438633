package admin

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/server/proxylist"
)

const (
	// reportPatience outlasts the timeout of a link to a frozen parent, so that the report then goes to the next parent.
	reportPatience = 4 * time.Second
	// briefPatience bounds what the first and the last report add to the time that a proxy takes to start and to stop.
	briefPatience = time.Second
)

// Reporter keeps the nodes told of a proxy. Proxies report by themselves, so that status never waits for one.
type Reporter struct {
	proc *process.Process
	send rpc.Send
	// describe gives a report without its ID, Uptime and Stopped.
	describe func() proxylist.Report
	id       wire.ProxyID
	started  time.Time
	stopped  atomic.Bool
}

// StartReporter returns after the first report, so that status lists a proxy as soon as that is ready.
func StartReporter(proc *process.Process, send rpc.Send, describe func() proxylist.Report) *Reporter {
	r := &Reporter{proc: proc, send: send, describe: describe, id: wire.ProxyID(rand.Uint64()), started: time.Now()}
	wasRefused := false
	report := func(patience time.Duration) {
		// The next report makes up for one that is lost.
		err := r.report(patience)
		if model.Final(err) && !wasRefused {
			proc.Logger.Warn("status does not list this proxy, because its report was refused", zap.Error(err))
		}
		wasRefused = model.Final(err)
	}
	report(briefPatience)
	proc.Every(proxylist.ReportEvery, func() { report(reportPatience) })
	return r
}

// Stop tells the nodes that the proxy is stopping gracefully, so that they do not miss it.
func (r *Reporter) Stop() {
	r.stopped.Store(true)
	if err := r.report(briefPatience); err != nil && !model.Final(err) {
		r.proc.Logger.Warn("no node has heard that this proxy stops, so status may warn that it has vanished", zap.Error(err))
	}
}

func (r *Reporter) report(patience time.Duration) error {
	report := r.describe().Trimmed()
	report.ID, report.Uptime, report.Stopped = r.id, time.Since(r.started), r.stopped.Load()
	ctx, cancel := context.WithTimeout(r.proc.Context(), patience)
	defer cancel()
	_, err := r.send(ctx, wire.Call{Method: methodReportProxy, Body: wire.RecordAsBody(&report)})
	return err
}
