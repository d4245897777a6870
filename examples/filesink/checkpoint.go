//go:build unix

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// checkpoint says that the input up to Position is in Kafka once Token's transaction is committed.
type checkpoint struct {
	Position int64  `json:"position"`
	Token    string `json:"token"`
}

// lockCheckpoint keeps out a second copy of the program, until the file is closed or the process dies.
// Kafka's fencing cannot: the fenced copy could still overwrite its successor's checkpoint.
func lockCheckpoint(path string) (*os.File, error) {
	lock, err := os.Create(path + ".lock")
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("checkpoint %s is in use: %w", path, err), lock.Close())
	}
	return lock, nil
}

func loadCheckpoint(path string) (c checkpoint, err error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	if err != nil {
		return c, err
	}
	if err := json.Unmarshal(text, &c); err != nil {
		return c, fmt.Errorf("checkpoint %s: %w", path, err)
	}
	return c, nil
}

// store replaces the file in one step, and returns once the change would survive a power cut.
func (c checkpoint) store(path string) error {
	next, err := os.Create(path + ".next")
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(next).Encode(c), next.Sync(), next.Close()); err != nil {
		return err
	}
	if err := os.Rename(next.Name(), path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
