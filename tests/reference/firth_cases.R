# The cases that both firth.R and firth_brglm2.R fit.

firth_case <- function(name, data, formula, ...) {
  new_case(paste0("firth_", name), data, "logit", formula, ..., fit = list(method = "firth"))
}

FIRTH_CASES <- list(
  firth_case("endometrial", "endometrial", "HG ~ NV + PI + EH"),
  firth_case("birthwt", "birthwt", BIRTHWT_MODEL),
  firth_case("freq_weights", "housing", "satisfied ~ Infl + Type + Cont", freq_weights = "Freq",
             derive = list(satisfied = "1 * (Sat == 'High')")),
  firth_case("offset", "birthwt", "low ~ age + C(race) + smoke", offset = "shift",
             derive = list(shift = "-lwt / 100"))
)
