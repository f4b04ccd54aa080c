"""What a race is, for the guard and for `inkdry check` alike."""
