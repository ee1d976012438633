package main

import (
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
)

// newByteBar shows progress on a terminal, and nothing elsewhere. It leaves no trace when it is closed.
func newByteBar(what string, total int64) *progressbar.ProgressBar {
	return progressbar.NewOptions64(max(total, 1), progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetVisibility(isTerminal(os.Stderr)),
		progressbar.OptionSetDescription(what), progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
}

const progressInterval = 500 * time.Millisecond

// putProgress shows a running count of put messages on the terminal. It is not enabled while somebody is typing there.
type putProgress struct {
	enabled, shown bool
	last           time.Time
}

func (p *putProgress) show(done int) {
	if p.enabled && time.Since(p.last) >= progressInterval {
		p.shown, p.last = true, time.Now()
		fmt.Fprintf(os.Stderr, "\r%s so far", counted(done, "message"))
	}
}

func (p *putProgress) clear() {
	if p.shown {
		fmt.Fprintf(os.Stderr, "\r%50s\r", "")
	}
}

// stageProgress is a bar on standard error, which starts again at each stage.
type stageProgress struct {
	stage string
	bar   *progressbar.ProgressBar
}

func (p *stageProgress) show(stage string, done float64) {
	const steps = 1000
	if stage != p.stage {
		p.clear()
		p.stage = stage
		p.bar = progressbar.NewOptions(steps, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(stage),
			progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetRenderBlankState(true))
	}
	_ = p.bar.Set(int(done * steps))
}

func (p *stageProgress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
