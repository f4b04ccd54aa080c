// Which files each action read, as `reads.py` packs it. One pass over all the lists answers either question.

class Reads {
  /** `bytes` has the lowest byte of every gap, then the second of every gap, and so on. */
  constructor(bytes, lengths, fileCount) {
    const total = bytes.length / 4;
    this.lengths = lengths;
    this.fileCount = fileCount;
    this.listed = new Uint32Array(total);
    let at = 0;
    for (const length of lengths) {
      for (let file = 0, end = at + (length < 0 ? ~length : length); at < end; at++) {
        file += bytes[at] | (bytes[total + at] << 8) | (bytes[2 * total + at] << 16) | (bytes[3 * total + at] << 24);
        this.listed[at] = file;
      }
    }
  }

  readersOf(file) {
    const readers = [];
    let at = 0, reads = false;
    this.lengths.forEach((length, action) => {
      const end = at + (length < 0 ? ~length : length);
      const isListed = this.#has(at, end, file);
      reads = length < 0 ? isListed : reads !== isListed;
      if (reads) readers.push(action);
      at = end;
    });
    return readers;
  }

  inputsOf(action) {
    let from = 0, at = 0;
    for (const length of this.lengths.slice(0, action + 1)) {
      if (length < 0) from = at;
      at += length < 0 ? ~length : length;
    }
    const read = new Uint8Array(this.fileCount);
    for (const file of this.listed.subarray(from, at)) read[file] ^= 1;
    return [...read.keys()].filter((file) => read[file]);
  }

  #has(low, high, file) {
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (this.listed[middle] === file) return true;
      if (this.listed[middle] < file) low = middle + 1;
      else high = middle;
    }
    return false;
  }
}
