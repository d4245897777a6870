package consumer

import (
	"iter"

	"github.com/semel/semel"
	"github.com/semel/semel/internal/read"
)

// Batch is the result of one Poll. Its records point into fetched data, and keep all of a
// response alive: [semel.Record.Clone] one that you keep for long.
type Batch read.Batch

func (b *Batch) engine() *read.Batch { return (*read.Batch)(b) }

// All yields the records, each partition's together and in order. It can be ranged over again.
func (b *Batch) All() iter.Seq[semel.Record] { return b.engine().All() }

// Len returns the number of records.
func (b *Batch) Len() int { return b.engine().Len() }

// StartOffsets returns where the batch begins in each of its partitions.
func (b *Batch) StartOffsets() semel.Offsets { return b.engine().StartOffsets() }

// Offsets returns where it ends, which is the progress to commit.
func (b *Batch) Offsets() semel.Offsets { return b.engine().Offsets() }

// Rewind has Poll deliver the batch again, with all that followed it, except in partitions
// that have been revoked since. A batch that was given to a transaction shares its fate instead.
func (b *Batch) Rewind() { b.engine().Rewind() }
