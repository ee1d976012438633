package shell

import "golang.org/x/sys/unix"

// zombie is SZOMB of sys/proc.h: a process that has ended, and that nobody has waited for.
const zombie = 5

// groups has the process group of each process of the session that is still running.
func (s session) groups() (groups []int) {
	processes, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for _, process := range processes {
		if id, _ := unix.Getsid(int(process.Proc.P_pid)); id == int(s) && process.Proc.P_stat != zombie {
			groups = append(groups, int(process.Eproc.Pgid))
		}
	}
	return groups
}
