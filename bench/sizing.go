package main

import (
	"fmt"
	"math"
)

const (
	// At sparseRate each message is a write of its own on every link, which is the dearest way to send it.
	sparseRate = 5
	// The guide fills no more than this share of a proxy.
	proxyCores, proxyGiB, proxyShare = 8, 16, 0.5
	// bodyBytes is that of the workload wide.
	bodyBytes = 128
)

var sizingTransports = []string{"quic", "tls", "unix"}

func sparseName(transport string) string {
	return fmt.Sprintf("wide --rate %d --transport %s", sparseRate, transport)
}

// bareName is the same load on next to no links. What it costs the proxies is not the links' doing.
func bareName(transport string) string { return sparseName(transport) + " --subscribers 2" }

// gatheredName has the default window, as its workload does, but is measured with the study.
func gatheredName(transport string) string { return "wide --subscribers 1000 --transport " + transport }

func sizingStudy() group {
	g := group{name: "sizing"}
	for _, transport := range sizingTransports {
		g.trials = append(g.trials, ramify(bareName(transport)), ramify(sparseName(transport)), ramify(gatheredName(transport)))
	}
	return g
}

// linkCost is what one link below a proxy costs it.
type linkCost struct{ sparseMicros, gatheredMicros, kibibytes, busyKibibytes sample }

func linkCostOf(saved results, transport string) linkCost {
	bareCPU := saved.sample(bareName(transport), func(r run) float64 { return r.ProxiesCPUSeconds }).median()
	bareBytes := saved.sample(bareName(transport), func(r run) float64 { return float64(r.ProxiesPeakRSSBytes) }).median()
	cpu := func(r run) float64 { return (r.ProxiesCPUSeconds - bareCPU) * 1e6 / float64(r.Deliveries) }
	memory := func(r run) float64 {
		return (float64(r.ProxiesPeakRSSBytes) - bareBytes) / 1024 / float64(r.Connections)
	}
	sparse, gathered := sparseName(transport), gatheredName(transport)
	return linkCost{saved.sample(sparse, cpu), saved.sample(gathered, cpu), saved.sample(sparse, memory), saved.sample(gathered, memory)}
}

// need is what so many links take of all proxies together, at sparseRate.
func (c linkCost) need(links int) (cores, gibibytes, proxies float64) {
	cores = float64(links) * sparseRate * c.sparseMicros.median() / 1e6
	gibibytes = float64(links) * c.kibibytes.median() / (1 << 20)
	return cores, gibibytes, math.Ceil(max(cores/proxyCores, gibibytes/proxyGiB) / proxyShare)
}

func sizingTable(saved results) string {
	measured := newGrid("**measured**: one link, in its proxy", fmt.Sprintf("CPU for a message at %d/s, µs", sparseRate), "when saturated, µs",
		fmt.Sprintf("memory at %d/s, KiB", sparseRate), "when saturated, KiB")
	for _, transport := range sizingTransports {
		c := linkCostOf(saved, transport)
		measured.add("`"+transport+"`", c.sparseMicros.String(), c.gatheredMicros.String(), c.kibibytes.String(), c.busyKibibytes.String())
	}
	calculated := newGrid("**calculated**: subscribers", "on each link", "links", "bodies, Mbit/s", "QUIC: cores", "GiB", "proxies", "TLS: cores", "GiB", "proxies")
	for _, subscribers := range []int{10_000, 100_000, 1_000_000} {
		for _, sharing := range []int{1, 100} {
			links := subscribers / sharing
			cells := []string{commas(subscribers), commas(sharing), commas(links), number(float64(links) * sparseRate * bodyBytes * 8 / 1e6)}
			for _, transport := range []string{"quic", "tls"} {
				cores, gibibytes, proxies := linkCostOf(saved, transport).need(links)
				cells = append(cells, number(cores), number(gibibytes), number(proxies))
			}
			calculated.add(cells...)
		}
	}
	return fmt.Sprintf("%s\n%s\nThe calculation is for %d messages a second of %d B to every subscriber, and proxies of %d cores and %d GiB that are at most %v%% full.\n",
		measured, calculated, sparseRate, bodyBytes, proxyCores, proxyGiB, 100*proxyShare)
}
