#include "wildcards.h"

#include "../shared.h"
#include "transcript_format.h"

/* Make expands a whole recipe, and starts its first job before it expands the next. Patterns that do not fit are left
 * out, since a large environment could keep a long command from starting. */
static char entry[8192];
static char *owner;

/* Makes a pattern absolute, and resolves as many of its leading directories as exist. */
static bool resolve(const char *pattern, char path[PATH_MAX]) {
  char head[PATH_MAX], real[PATH_MAX];
  for (size_t size = strcspn(pattern, "*?[");; size--) {
    if (size && pattern[size - 1] != '/') continue;
    snprintf(head, sizeof head, "%.*s.", (int)size, pattern);
    if (realpath(head, real)) return snprintf(path, PATH_MAX, "%s/%s", real[1] ? real : "", pattern + size) < PATH_MAX;
    if (!size) return false;
  }
}

void wildcard_asked(const char *pattern, bool is_nested) {
  char path[PATH_MAX];
  char *target = current_target();
  bool is_resolved = (*target || is_nested) && resolve(pattern, path);
  if (!is_resolved || !*target) {
    if (is_resolved) knock(KNOCK_WILDCARD, path);
    gmk_free(target);
    return;
  }
  bool is_first = !owner || strcmp(owner, target);
  gmk_free(owner);
  owner = target;
  if (is_first) strcpy(entry, WILDCARDS "=");
  if (strlen(entry) + strlen(path) + 2 <= sizeof entry) strcat(strcat(entry, path), "\n");
}

void wildcards_add_to(char **environment, const char *target) {
  if (!owner || strcmp(owner, target)) return;
  environment += count_of(environment);
  environment[0] = entry;
  environment[1] = NULL;
  gmk_free(owner);
  owner = NULL;
}
