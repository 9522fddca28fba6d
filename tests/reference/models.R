# Maximum-likelihood fits of the four models: writes models.json.
source("tests/reference/common.R")

FIRST_ROWS <- 1:5

# The null model keeps the intercept or cutpoints, if there are any, and the offset.
null_llf <- function(problem) {
  if (problem$model != "clogit") {
    # Columns that add up to one, as in 0 + g, are an intercept. R's own null model overlooks that.
    if (max(abs(qr.resid(qr(problem$x), rep(1, nrow(problem$x))))) < 1e-8 && !"Intercept" %in% problem$term) {
      problem$x <- cbind(Intercept = 1, problem$x)
      problem$term <- c("Intercept", problem$term)
    }
    return(fit_model(keep_columns(problem, problem$term == "Intercept"))$llf)
  }
  -sum(tapply(problem$y, problem$groups, function(y) lchoose(length(y), sum(y))))
}

by_class <- function(probabilities, problem) {
  classes <- levels(problem$y)
  setNames(lapply(seq_along(classes), function(j) unname(probabilities[FIRST_ROWS, j])), classes)
}

logit_answers <- function(problem, fit) {
  link <- predict(fit$object, se.fit = TRUE)
  list(deviance = deviance(fit$object), predict = unname(plogis(link$fit[FIRST_ROWS])),
       predict_se = unname(link$se.fit[FIRST_ROWS]))
}

mnlogit_answers <- function(problem, fit) list(predict = by_class(fitted(fit$object), problem))

ologit_answers <- function(problem, fit) {
  cumulative <- plogis(outer(-drop(problem$x %*% fit$object$beta), fit$object$alpha, "+"))
  c(list(predict = by_class(cbind(cumulative, 1) - cbind(0, cumulative), problem)),
    proportional_odds(problem, fit))
}

# Likelihood ratio: free one term's slopes, or all of them, across the cutpoints.
# Wald: with all of them free, test that a term's slopes are the same at every cutpoint.
proportional_odds <- function(problem, fit) {
  terms <- unique(problem$term)
  sets <- c(sapply(terms, function(term) problem$term == term, simplify = FALSE),
            list(overall = rep(TRUE, ncol(problem$x))))
  freed <- lapply(sets, function(set) {
    fit_ologit(keep_columns(problem, !set), nominal = problem$x[, set, drop = FALSE])
  })
  general <- freed$overall
  differences <- diff(diag(nlevels(problem$y) - 1))
  answers <- list(
    proportional_odds = lapply(freed, function(larger) {
      c(2 * (larger$llf - fit$llf), length(larger$params) - length(fit$params))
    }),
    proportional_odds_wald = lapply(sets, function(set) {
      # clm lists the cutpoints, then each column's slopes cutpoint by cutpoint.
      restriction <- diag(length(set) + 1)[c(FALSE, set), , drop = FALSE] %x% differences
      gap <- restriction %*% general$params
      variance <- restriction %*% general$covariance %*% t(restriction)
      c(crossprod(gap, solve(variance, gap)), length(gap))
    })
  )
  # Where clm gives a fitted row a negative probability, its largest model is no reference.
  cuts <- cbind(1, problem$x) %*% t(matrix(general$params, nlevels(problem$y) - 1))
  if (all(cuts %*% t(differences) >= 0)) return(answers)
  list(proportional_odds = answers$proportional_odds[terms])
}

# Only with one case in each set: the probability that a row is that case.
clogit_answers <- function(problem, fit) {
  if (any(tapply(problem$y, problem$groups, sum) != 1)) return(list())
  odds <- exp(drop(problem$x %*% fit$params))
  list(predict = unname(odds / ave(odds, problem$groups, FUN = sum))[FIRST_ROWS])
}

answer <- function(case) {
  problem <- prepare(case)
  fit <- fit_model(problem)
  with_answers(
    case,
    # Two bases of the same space share a likelihood and predictions but not coefficients.
    if (!grepl("(bs|poly)\\(", case$formula)) estimates(fit),
    list(llf = fit$llf, llnull = null_llf(problem), aic = AIC(fit$object)),
    match.fun(paste0(case$model, "_answers"))(problem, fit)
  )
}

birthwt <- function(name, formula, ...) {
  new_case(paste0("birthwt_", name), "birthwt", "logit", formula, ...)
}

cases <- list(
  new_case("study_hours", "study_hours", "logit", "passed ~ hours"),
  birthwt("hosmer_lemeshow", "low ~ age + lwt + C(race) + ftv"),
  birthwt("main_effects", BIRTHWT_MODEL),
  birthwt("interactions", "low ~ age * lwt + smoke * C(race)"),
  birthwt("transforms", "low ~ lwt + I(lwt ** 2) + log(age) + smoke"),
  birthwt("offset", "low ~ age + smoke", offset = "shift", derive = list(shift = "-lwt / 100")),
  birthwt("no_intercept", "low ~ 0 + age + lwt + smoke"),
  birthwt("no_intercept_factor", "low ~ 0 + C(race) + lwt"),
  birthwt("spline", "low ~ bs(lwt, df=4) + smoke"),
  birthwt("polynomial", "low ~ poly(age, 2) + smoke"),
  new_case("infert_logit", "infert", "logit",
           "case ~ age + parity + education + spontaneous + induced"),
  new_case("bacteria", "bacteria", "logit", "y ~ trt + week", event = "y",
           reference = list(trt = "placebo")),
  new_case("esoph_trials", "esoph", "logit", "ncases ~ agegp + alcgp + tobgp", trials = "n",
           derive = list(n = "ncases + ncontrols")),
  new_case("housing_freq_weights", "housing", "logit", "satisfied ~ Infl + Type + Cont",
           freq_weights = "Freq", derive = list(satisfied = "1 * (Sat == 'High')")),
  new_case("housing_mnlogit", "housing", "mnlogit", "Sat ~ Infl + Type + Cont", baseline = "Low",
           reference = HOUSING_REFERENCE, freq_weights = "Freq"),
  new_case("birthwt_mnlogit", "birthwt", "mnlogit", "race ~ age + lwt + smoke"),
  housing_ordinal("housing_ologit"),
  new_case("birthwt_ologit", "birthwt", "ologit", "band ~ lwt + smoke + C(race)",
           derive = BIRTHWT_BANDS),
  new_case("infert_clogit", "infert", "clogit", "case ~ spontaneous + induced", groups = "stratum"),
  new_case("infert_clogit_by_education", "infert", "clogit", "case ~ spontaneous + induced + age",
           groups = "education"),
  new_case("birthwt_clogit_by_race", "birthwt", "clogit", "low ~ age + lwt + smoke",
           groups = "race")
)

write_cases("models", c("nnet", "ordinal", "survival"), lapply(cases, answer))
