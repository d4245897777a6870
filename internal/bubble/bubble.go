// Package bubble runs tests in testing/synctest without crashing the race detector.
package bubble

import (
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
)

var (
	mu      sync.Mutex
	running int
	before  int
)

// Test is synctest.Test, on one processor if the race detector is on. In Go 1.26 a bubble's
// timers share one detector context, which two threads firing them at once corrupt
// (go.dev/issue/78156). The detector goes by happens-before, so it still finds races.
func Test(t *testing.T, test func(*testing.T)) {
	t.Helper()
	if raceDetector {
		count(+1)
		defer count(-1)
	}
	synctest.Test(t, test)
}

func count(change int) {
	mu.Lock()
	defer mu.Unlock()
	if running == 0 {
		before = runtime.GOMAXPROCS(1)
	}
	if running += change; running == 0 {
		runtime.GOMAXPROCS(before)
	}
}
