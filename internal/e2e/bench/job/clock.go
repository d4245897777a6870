package job

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// Usage is what was spent on the clock.
type Usage struct {
	Wall, CPU, BrokerCPU time.Duration
	Allocs               uint64 // on the Go heap
}

func (r *run) usage() Usage {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	var self syscall.Rusage
	must(syscall.Getrusage(syscall.RUSAGE_SELF, &self))
	return Usage{CPU: time.Duration(self.Utime.Nano() + self.Stime.Nano()), BrokerCPU: CPUOf(r.BrokerPIDs), Allocs: memory.Mallocs}
}

// start starts the clock, unless it is running, and sets over once the job's Limit has passed.
func (r *run) start() {
	if !r.began.IsZero() {
		return
	}
	if r.Profile != "" {
		file, err := os.Create(r.Profile)
		must(err)
		must(pprof.StartCPUProfile(file))
	}
	r.before, r.began = r.usage(), time.Now()
	if r.Limit > 0 {
		time.AfterFunc(r.Limit, r.end)
	}
}

func (r *run) stop() {
	wall, now := time.Since(r.began), r.usage()
	r.result.Usage = Usage{wall, now.CPU - r.before.CPU, now.BrokerCPU - r.before.BrokerCPU, now.Allocs - r.before.Allocs}
	pprof.StopCPUProfile()
}

// CPUOf returns the user and system time that some processes have used, in steps of 10 ms.
func CPUOf(pids []int) (used time.Duration) {
	for _, pid := range pids {
		used += cpuIn(fieldsAfter(fmt.Sprintf("/proc/%d/stat", pid), ")"))
	}
	return used
}

// CompilingOf is the part of [CPUOf] that JVMs have spent in their JIT compilers.
func CompilingOf(pids []int) (used time.Duration) {
	for _, pid := range pids {
		threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))
		must(err)
		for _, thread := range threads {
			stat, _ := os.ReadFile(thread) // it may have ended
			if _, rest, found := bytes.Cut(stat, []byte(" CompilerThre)")); found {
				used += cpuIn(bytes.Fields(rest))
			}
		}
	}
	return used
}

func cpuIn(stat [][]byte) time.Duration {
	return time.Duration(number(stat[11])+number(stat[12])) * 10 * time.Millisecond
}

// peakMemory is not getrusage's figure, which starts from the size of the parent process.
func peakMemory() int64 { return number(fieldsAfter("/proc/self/status", "VmHWM:")[0]) << 10 }

func fieldsAfter(path, mark string) [][]byte {
	text, err := os.ReadFile(path)
	must(err)
	_, rest, _ := bytes.Cut(text, []byte(mark))
	return bytes.Fields(rest)
}

func number(field []byte) int64 {
	n, err := strconv.ParseInt(string(field), 10, 64)
	must(err)
	return n
}

// SetLatencies sets the percentiles, if there are samples.
func (r *Result) SetLatencies(samples []time.Duration) {
	if len(samples) > 0 {
		slices.Sort(samples)
		r.P50, r.P99 = samples[len(samples)/2], samples[len(samples)*99/100]
	}
}
