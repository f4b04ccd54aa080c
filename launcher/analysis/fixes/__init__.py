"""Works out the fix for a race, in the words of the user's build files."""
