package shell

import (
	"bytes"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// groups has the process group of each process of the session that is still running.
func (s session) groups() (groups []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if id, _ := unix.Getsid(pid); id != int(s) {
			continue
		}
		// The fields that we want follow the program's name, which is in parentheses and may hold anything.
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		var state string
		var parent, group int
		_, err = fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent, &group)
		if err == nil && state != "Z" {
			groups = append(groups, group)
		}
	}
	return groups
}
