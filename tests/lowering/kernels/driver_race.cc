// Reads what each call would cost in the usual way and by its rival, and prints which one runs.
//
// With a number of workers and of bytes as its arguments, the rival is one thread alone.

#include <cstdio>
#include <cstdlib>

#include "solo.h"

struct GivenClock {
  static inline std::chrono::duration<double> time{};
  static auto now() { return time; }
};

int main(int count, char** arguments) {
  jaxpack::Race race;
  jaxpack::SoloRace solo_race;
  for (double usual, rival; scanf("%lf %lf", &usual, &rival) == 2;) {
    if (count == 3) {
      solo_race.Run<GivenClock>(atoll(arguments[1]), atoll(arguments[2]), [&](bool is_solo) {
        putchar(is_solo ? 'R' : 'u');
        GivenClock::time += std::chrono::duration<double>(is_solo ? rival : usual);
      });
      continue;
    }
    const bool is_rival = race.rival_leads();
    putchar(is_rival ? 'R' : 'u');
    race.Record(!is_rival, 0);  // A late call of the other plan, from another thread.
    race.Record(is_rival, is_rival ? rival : usual);
  }
}
