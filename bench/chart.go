package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// The chart is panels in two columns. These are in pixels.
const (
	margin, gutter                   = 20, 28
	labelWidth, barWidth, valueWidth = 156, 192, 58
	panelWidth                       = labelWidth + barWidth + valueWidth
	chartWidth                       = 2*margin + 2*panelWidth + gutter
	headingHeight, barPitch          = 44, 22
	barHeight                        = 14
)

// chartStyle paints its own ground, so it is readable on a page of either shade, whichever the browser prefers.
const chartStyle = `<style>
text{font:13px system-ui,-apple-system,"Segoe UI",Helvetica,Arial,sans-serif;fill:#1f2328}
.title{font-weight:600;font-size:14px}.note{fill:#59636e;font-size:12px}
.ground{fill:#fff;stroke:#d1d9e0}.ours{fill:#2da44e}.theirs{fill:#9aa4af}.spread{stroke:#1f2328}
@media (prefers-color-scheme:dark){text{fill:#f0f6fc}.note{fill:#9198a1}
.ground{fill:#0d1117;stroke:#3d444d}.theirs{fill:#656c76}.spread{stroke:#f0f6fc}}
</style>
`

// panel is one load, on a linear scale of its own.
type panel struct {
	title, load string
	figure      figure
	peers       []other
}

var panels = []panel{
	{"Broadcast to 5,000 on 50 connections", "crowd", deliveryRate, crowdPeers},
	{"Durable fan-out to 50 apps", "apps", deliveryRate, appsPeers},
	{"Broadcast to 1,000, a connection each", "wide", deliveryRate, widePeers},
	{"Durable work queue, 1 KiB", "work", messageRate, workPeers},
	{"From put to delivery, durable", "latency", medianMillis, latencyPeers},
	{"Receipts after kill -9 of the primary", "failover", pauseMillis, failoverPeer},
}

type bar struct {
	label, class string
	sample
}

func (p panel) bars(saved results) (bars []bar) {
	add := func(label, class, trial string) {
		if s := saved.sample(trial, p.figure.of); len(s.values) > 0 {
			bars = append(bars, bar{label, class, s})
		}
	}
	add("Ramify, QUIC", "ours", p.load)
	add("Ramify, TLS", "ours", p.load+" --transport tls")
	add("Ramify, Unix socket", "ours", p.load+" --transport unix")
	for _, o := range p.peers {
		add(o.label, "theirs", o.trial)
	}
	return bars
}

// draw returns the panel's height.
func (p panel) draw(svg *strings.Builder, x, y int, bars []bar) int {
	better := "less"
	if p.figure.moreIsBetter {
		better = "more"
	}
	fmt.Fprintf(svg, `<g transform="translate(%d %d)">`+"\n", x, y)
	fmt.Fprintf(svg, `<text class="title" y="14">%s</text><text class="note" y="32">%s: %s; %s is better</text>`+"\n",
		html.EscapeString(p.title), p.load, p.figure.name, better)
	longest := 1e-9
	for _, b := range bars {
		longest = max(longest, slices.Max(b.values))
	}
	at := func(value float64) float64 { return labelWidth + barWidth*value/longest }
	for i, b := range bars {
		middle, value := headingHeight+i*barPitch+barHeight/2, number(b.median())
		if b.flaw != "" {
			value += " (!)"
		}
		fmt.Fprintf(svg, `<text y="%d">%s</text>`, middle+4, html.EscapeString(b.label))
		fmt.Fprintf(svg, `<rect class="%s" x="%d" y="%d" width="%.1f" height="%d"/>`, b.class, labelWidth, middle-barHeight/2, max(at(b.median())-labelWidth, 1), barHeight)
		fmt.Fprintf(svg, `<path class="spread" d="M%.1f %dH%.1f"/>`, at(slices.Min(b.values)), middle, at(slices.Max(b.values)))
		fmt.Fprintf(svg, `<text x="%.1f" y="%d">%s</text>`+"\n", at(slices.Max(b.values))+6, middle+4, value)
	}
	svg.WriteString("</g>\n")
	return headingHeight + len(bars)*barPitch
}

func chartOf(saved results) string {
	var svg strings.Builder
	y := margin
	measured := slices.DeleteFunc(slices.Clone(panels), func(p panel) bool { return len(p.bars(saved)) == 0 })
	for pair := range slices.Chunk(measured, 2) {
		height := 0
		for column, p := range pair {
			height = max(height, p.draw(&svg, margin+column*(panelWidth+gutter), y, p.bars(saved)))
		}
		y += height + margin
	}
	note := "Bars are medians, and lines run from the lowest to the highest. Ramify's network links are encrypted; the peers' are not."
	fmt.Fprintf(&svg, `<text class="note" x="%d" y="%d">%s</text>`+"\n", margin, y+4, note)
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">
<title>Ramify beside NATS, Redis and RabbitMQ</title>
%s<rect class="ground" x=".5" y=".5" width="%d" height="%d" rx="6"/>
%s</svg>
`, chartWidth, y+margin, chartStyle, chartWidth-1, y+margin-1, &svg)
}
