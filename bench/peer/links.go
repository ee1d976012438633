package peer

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ramify-mq/ramify/cmd/ramify/bench"
	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
)

const (
	linksRate, linksBodyBytes = 4, 128
	// warmUp outlasts the ping that NATS sends 2 s after a connection opens.
	warmUp = 3 * time.Second
	// settling lets the last message arrive before the idle time.
	settling = time.Second
)

// Links is the workload links: a slow broadcast to subscribers that have a connection each.
type Links struct {
	Connections int
	// Busy and Idle are how long the server is measured with messages, and then without.
	Busy, Idle time.Duration
	// Profiles, if not empty, begins the paths for a Ramify proxy's profiles: of its CPU while busy, and of its heap afterwards.
	Profiles string
}

// LinkCosts is what the server that holds the connections pays.
type LinkCosts struct {
	DeliveryMicros float64 `json:"cpu_us_per_delivery"`
	ConnectMicros  float64 `json:"cpu_us_per_connect"`
	// KiB is the growth of resident memory for each connection, from before the first until the last put.
	KiB float64 `json:"kib_per_connection"`
	// IdlePercent is of one core.
	IdlePercent float64 `json:"idle_cpu_percent"`
}

// MeasureLinks needs servers that have carried no load yet. Faulty deliveries are no error: they are in the report.
func (r *Running) MeasureLinks(ctx context.Context, l Links) (bench.Report, *LinkCosts, error) {
	warmUps, measured := int(warmUp.Seconds()*linksRate), max(int(l.Busy.Seconds()*linksRate), 1)
	// One more message ends the last period that is measured.
	messages := warmUps + measured + 1
	shape := bench.Shape{Consumers: l.Connections, Connections: l.Connections, Plan: load.Plan{
		Duration: time.Duration(messages) * time.Second / linksRate, Size: linksBodyBytes, Rate: linksRate, Window: messages, Patience: l.Idle + patience}}
	report := bench.NewReport(shape)
	s := &session{consumers: make([]load.Consumer, l.Connections)}
	defer s.close()

	m := &meter{server: r.processes[len(r.processes)-1], idle: l.Idle}
	empty := m.read()
	if err := r.attach(ctx, Load{Shape: shape}, s); err != nil {
		return report, nil, err
	}
	connected := m.read()
	m.Producer = s.producer
	if l.Profiles != "" && r.cluster != nil {
		m.afterwards = r.startProfiles(ctx, l)
	}
	result, err := load.Run(ctx, shape.Plan, m, s.consumers)
	if err := errors.Join(err, m.err); err != nil {
		return report, nil, err
	}
	result.Elapsed = shape.Duration
	report.SetResult(result)

	first, last, connections := m.atPuts[warmUps], m.atPuts[messages-1], float64(l.Connections)
	return report, &LinkCosts{
		DeliveryMicros: float64((last.CPU - first.CPU).Microseconds()) / float64(measured) / connections,
		ConnectMicros:  float64((connected.CPU - empty.CPU).Microseconds()) / connections,
		KiB:            float64(last.RSS-empty.RSS) / 1024 / connections,
		IdlePercent:    100 * m.idleShare,
	}, nil
}

// startProfiles returns a function that finishes them.
func (r *Running) startProfiles(ctx context.Context, l Links) func() error {
	saved := make(chan error, 1)
	time.AfterFunc(warmUp, func() {
		saved <- SaveCPUProfile(ctx, r.proxyHTTP, r.cluster.AdminToken, l.Busy, l.Profiles)
	})
	return func() error {
		return errors.Join(<-saved, saveProfile(ctx, r.proxyHTTP, r.cluster.AdminToken, "heap?gc=1", l.Profiles+".heap.prof"))
	}
}

// meter is a producer that reads the server's usage before each put. Its Flush also keeps the run open for the idle time.
type meter struct {
	load.Producer
	server *launch.Process
	idle   time.Duration
	// afterwards, if not nil, is called when all is measured, and the connections are still open.
	afterwards func() error

	atPuts    []launch.Usage
	idleShare float64
	// err is the first failure to read.
	err error
}

func (m *meter) read() launch.Usage {
	usage, err := m.server.Usage()
	m.err = cmp.Or(m.err, err)
	return usage
}

func (m *meter) Put(ctx context.Context, seq uint64, body []byte) error {
	m.atPuts = append(m.atPuts, m.read())
	return m.Producer.Put(ctx, seq, body)
}

func (m *meter) Flush(ctx context.Context) error {
	if err := m.Producer.Flush(ctx); err != nil {
		return err
	}
	pause(ctx, settling)
	began, before := time.Now(), m.read()
	pause(ctx, m.idle)
	m.idleShare = (m.read().CPU - before.CPU).Seconds() / time.Since(began).Seconds()
	if m.afterwards != nil && ctx.Err() == nil {
		return m.afterwards()
	}
	return ctx.Err()
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
