package job

import "sync/atomic"

// Failure keeps the first error that a client's callbacks report.
type Failure struct{ first atomic.Pointer[error] }

// Note keeps err, if it is the first.
func (f *Failure) Note(err error) {
	if err != nil {
		kept := err // so that only a failure allocates
		f.first.CompareAndSwap(nil, &kept)
	}
}

// Err returns the error kept, if any.
func (f *Failure) Err() error {
	if err := f.first.Load(); err != nil {
		return *err
	}
	return nil
}
