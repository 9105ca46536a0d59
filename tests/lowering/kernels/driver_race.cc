// Reads what each call would cost by the usual plan and by its rival, and prints which one runs.

#include <cstdio>

#include "race.h"

int main() {
  jaxpack::Race race;
  for (double usual, rival; scanf("%lf %lf", &usual, &rival) == 2;) {
    const bool is_rival = race.rival_leads();
    putchar(is_rival ? 'R' : 'u');
    race.Record(!is_rival, 0);  // A late call of the other plan, from another thread.
    race.Record(is_rival, is_rival ? rival : usual);
  }
}
