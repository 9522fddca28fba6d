# Profiles, tests by term, sandwiches, contrasts and margins: writes inference.json.
source("tests/reference/common.R")

birthwt <- function(name, formula = BIRTHWT_MODEL, ...) {
  new_case(name, "birthwt", "logit", formula, ...)
}
infert_matched <- function(name, ...) {
  new_case(name, "infert", "clogit", "case ~ spontaneous + induced", groups = "stratum", ...)
}
INTERACTION_MODEL <- "low ~ age + lwt + C(race) * smoke"
QUADRATIC_MODEL <- "low ~ lwt + I(lwt ** 2) + smoke"

# ---- Profile likelihood ----

# The 95% limit on one side (-1 or 1) of `inside`, a value within the interval.
profile_limit <- function(profile, llf, inside, step, side) {
  excess <- function(value) 2 * (llf - profile(value)) - qchisq(0.95, 1)
  while (excess(inside + side * step) < 0) inside <- inside + side * step
  uniroot(excess, sort(inside + c(0, side * step)), tol = 1e-13)$root
}

# The maximised log-likelihood as a function of one coefficient, which moves into the offset.
coefficient_profile <- function(problem, name) {
  function(value) {
    problem$offset <- problem$offset + value * problem$x[, name]
    fit_model(keep_columns(problem, colnames(problem$x) != name))$llf
  }
}

# No offset can fix a single cutpoint, so this maximises the ordinal likelihood directly.
cutpoint_profile <- function(problem, fit, name) {
  cuts <- seq_len(nlevels(problem$y) - 1)
  class <- as.integer(problem$y)
  llf <- function(params) {
    if (is.unsorted(params[cuts], strictly = TRUE)) return(-Inf)
    edges <- c(-Inf, params[cuts], Inf)
    eta <- drop(problem$x %*% params[-cuts])
    sum(problem$weights * log(plogis(edges[class + 1] - eta) - plogis(edges[class] - eta)))
  }
  assert_close(llf(fit$params), fit$llf, 1e-9)
  free <- names(fit$params) != name
  function(value) {
    start <- fit$params
    start[cuts] <- start[cuts] + value - start[name]
    optim(start[free], function(rest) llf(replace(start, free, rest)), method = "BFGS",
          control = list(fnscale = -1, reltol = 1e-16, maxit = 1000,
                         ndeps = rep(1e-5, sum(free))))$value
  }
}

profiles <- function(problem, fit = fit_model(problem)) {
  limits <- sapply(names(fit$params), simplify = FALSE, function(name) {
    profile <- if (name %in% colnames(problem$x)) {
      coefficient_profile(problem, name)
    } else {
      cutpoint_profile(problem, fit, name)
    }
    step <- sqrt(fit$covariance[name, name])
    sapply(c(-1, 1), function(side) profile_limit(profile, fit$llf, fit$params[[name]], step, side))
  })
  lr_p <- sapply(colnames(problem$x), simplify = FALSE, function(name) {
    chi_square_test(2 * (fit$llf - coefficient_profile(problem, name)(0)), 1)[3]
  })
  c(estimates(fit), list(llf = fit$llf, profile = limits, lr_p = lr_p))
}

profile_case <- function(case) with_answers(case, profiles(prepare(case)))

# Every row with NV = 1 is an event. Whatever the other coefficients are, NV = +Inf fits those
# rows exactly, so the others' estimates and profiles are those of the rows with NV = 0.
endometrial_profile <- function() {
  case <- new_case("profile_endometrial", "endometrial", "logit", "HG ~ NV + PI + EH")
  problem <- prepare(case)
  overlap <- problem$x[, "NV"] == 0
  stopifnot(problem$y[!overlap] == 1)
  limit <- keep_columns(problem, colnames(problem$x) != "NV")
  limit$x <- limit$x[overlap, ]
  for (key in c("y", "weights", "offset")) limit[[key]] <- limit[[key]][overlap]
  answers <- profiles(limit)
  profile <- coefficient_profile(problem, "NV")
  answers$params$NV <- answers$bse$NV <- NA_real_
  answers$profile$NV <- c(profile_limit(profile, answers$llf, 5, 1, -1), NA)
  answers$lr_p$NV <- chi_square_test(2 * (answers$llf - profile(0)), 1)[3]
  with_answers(case, answers)
}

profile_cases <- list(
  profile_case(birthwt("profile_birthwt")),
  endometrial_profile(),
  profile_case(housing_ordinal("profile_housing_ologit")),
  profile_case(infert_matched("profile_infert_clogit"))
)

# ---- Type II tests ----

car_tests <- function(table, problem) {
  statistic <- table[[grep("Chisq$", names(table))[1]]]
  setNames(Map(chi_square_test, statistic, table$Df), python_names(rownames(table), problem))
}

glm_anova <- function(case) {
  problem <- prepare(case)
  fit <- formula_glm(problem)
  table <- if (is.null(case$fit$cov_type)) {
    car::Anova(fit, type = 2, test.statistic = "LR")
  } else {
    car::Anova(fit, type = 2, test.statistic = "Wald",
               vcov. = sandwich::vcovHC(fit, type = case$fit$cov_type))
  }
  with_answers(case, list(anova = car_tests(table, problem)))
}

# car refits multinom and polr at their default tolerances, which leaves errors near 1e-5. These
# are the same comparisons on tight fits, checked against car.
refit_anova <- function(case) {
  problem <- prepare(case)
  terms <- setdiff(problem$term, "Intercept")
  tests <- sapply(terms, simplify = FALSE, function(term) {
    factors <- strsplit(term, ":")[[1]]
    contains <- vapply(strsplit(problem$term, ":"), function(other) all(factors %in% other), TRUE)
    larger <- fit_model(keep_columns(problem, !contains | problem$term == term))
    smaller <- fit_model(keep_columns(problem, !contains))
    chi_square_test(2 * (larger$llf - smaller$llf), length(larger$params) - length(smaller$params))
  })
  arguments <- list(problem$formula, data = problem$data, weights = problem$weights)
  loose <- switch(case$model,
    mnlogit = do.call(nnet::multinom, c(arguments, trace = FALSE)),
    ologit = do.call(MASS::polr, arguments)
  )
  assert_close(tests, car_tests(car::Anova(loose, type = 2), problem)[terms], 1e-3)
  with_answers(case, list(anova = tests))
}

housing <- function(name, model, formula, ...) {
  new_case(name, "housing", model, formula, reference = HOUSING_REFERENCE, freq_weights = "Freq",
           ...)
}

anova_cases <- c(
  lapply(FUN = glm_anova, list(
    birthwt("anova_birthwt"),
    birthwt("anova_birthwt_interaction", paste(BIRTHWT_MODEL, "+ C(race):smoke")),
    birthwt("anova_birthwt_wald_hc0", fit = list(cov_type = "HC0")),
    birthwt("anova_birthwt_interaction_wald_hc0", INTERACTION_MODEL, fit = list(cov_type = "HC0"))
  )),
  lapply(FUN = refit_anova, list(
    housing("anova_housing_mnlogit", "mnlogit", "Sat ~ Infl + Type + Cont", baseline = "Low"),
    housing_ordinal("anova_housing_ologit"),
    housing("anova_housing_ologit_interaction", "ologit", "Sat ~ Infl * Type + Cont",
            order = HOUSING_ORDER)
  ))
)

# ---- Sandwiches ----

# sandwich reads a weight as one row with a larger score, so frequency weights are expanded first.
sandwich_case <- function(case) {
  problem <- prepare(case)
  rows <- rep(seq_along(problem$y), problem$weights)
  problem$x <- problem$x[rows, ]
  for (key in c("y", "offset", "cluster")) problem[[key]] <- problem[[key]][rows]
  problem$weights <- rep(1, length(rows))
  fit <- fit_model(problem)
  object <- fit$object
  if (case$model == "ologit") {
    # sandwich's scores for clm need a model without an offset term.
    object <- do.call(ordinal::clm, list(y ~ x, data = problem[c("y", "x")], start = fit$params))
    assert_close(coef(object), fit$params, 1e-9)
  }
  covariance <- if (!is.null(case$options$cluster)) {
    sandwich::vcovCL(object, cluster = problem$cluster, type = "HC0", cadjust = TRUE)
  } else if (case$model == "logit") {
    sandwich::vcovHC(object, type = case$fit$cov_type)
  } else {
    sandwich::sandwich(object)
  }
  with_answers(case, estimates(fit, covariance))
}

# With one case in each set, Breslow's partial likelihood is the exact conditional one. coxph
# applies no G / (G - 1): its answer by set is HC0, and the factor is added here for `cluster`.
clogit_sandwich <- function(case) {
  problem <- prepare(case)
  clustered <- !is.null(case$options$cluster)
  unit <- if (clustered) problem$cluster else problem$groups
  exact <- fit_model(problem)
  fit <- coxph(Surv(rep(1, length(y)), y) ~ x + strata(groups), cluster = unit, robust = TRUE,
               data = c(problem[c("y", "x", "groups")], list(unit = unit)), method = "breslow",
               init = exact$params, control = TIGHT_COX)
  assert_close(coef(fit), exact$params, 1e-9)
  units <- length(unique(unit))
  with_answers(case, estimates(exact, vcov(fit) * if (clustered) units / (units - 1) else 1))
}

CR1 <- list(cov_type = "CR1")

sandwich_cases <- c(
  lapply(0:3, function(k) {
    sandwich_case(birthwt(paste0("hc", k, "_birthwt"), fit = list(cov_type = paste0("HC", k))))
  }),
  lapply(FUN = sandwich_case, list(
    new_case("cluster_bacteria", "bacteria", "logit", "y ~ trt + week", event = "y",
             reference = list(trt = "placebo"), cluster = "ID", fit = CR1),
    new_case("hc0_birthwt_ologit", "birthwt", "ologit", "band ~ lwt + smoke + C(race)",
             fit = list(cov_type = "HC0"), derive = BIRTHWT_BANDS),
    housing_ordinal("hc0_housing_ologit", fit = list(cov_type = "HC0")),
    new_case("cluster_infert_ologit", "infert", "ologit", "spontaneous ~ case + age + parity",
             cluster = "stratum", fit = CR1)
  )),
  lapply(FUN = clogit_sandwich, list(
    infert_matched("hc0_infert_clogit", fit = list(cov_type = "HC0")),
    infert_matched("cluster_infert_clogit", cluster = "stratum", fit = CR1),
    infert_matched("cluster_infert_clogit_pooled", cluster = "pooled.stratum", fit = CR1)
  ))
)

# ---- Contrasts, on the logit scale ----

# `pairs` lists c(at, versus).
contrast_case <- function(case, variable, pairs, by = NULL) {
  problem <- prepare(case)
  values <- sort(unique(unlist(pairs)))
  if (is.factor(problem$data[[variable]])) values <- as.character(values)
  grid <- emmeans::emmeans(tight_glm(problem$formula, problem$data), variable, by = by,
                           at = setNames(list(values), variable), data = problem$data)
  rows <- lapply(pairs, function(pair) {
    weights <- list(difference = (values == pair[1]) - (values == pair[2]))
    table <- summary(emmeans::contrast(grid, weights))
    row <- data.frame(variable, at = pair[1], versus = pair[2], estimate = table$estimate,
                      se = table$SE)
    if (is.null(by)) row else cbind(row, by, by_level = as.numeric(as.character(table[[by]])))
  })
  with_answers(case, list(contrasts = do.call(rbind, rows)))
}

WEIGHT_PAIRS <- list(c(100, 120), c(150, 120))
contrast_cases <- list(
  contrast_case(birthwt("contrast_race"), "race", list(c(2, 1), c(3, 1), c(3, 2))),
  contrast_case(birthwt("contrast_smoke_by_race", INTERACTION_MODEL), "smoke", list(c(1, 0)),
                by = "race"),
  contrast_case(birthwt("contrast_quadratic", QUADRATIC_MODEL), "lwt", WEIGHT_PAIRS),
  contrast_case(birthwt("contrast_log", "low ~ log(lwt) + smoke"), "lwt", WEIGHT_PAIRS)
)

# ---- Margins ----

# Computed here, not by emmeans: averages over the rows with one variable set to a value, and the
# delta method with numDeriv's gradients. The covariates are taken as fixed.
margins_case <- function(case) {
  problem <- prepare(case)
  fit <- fit_model(problem)
  design <- function(variable, values) {
    data <- problem$data
    data[[variable]][] <- values
    model.matrix(problem$formula, data)
  }
  risk <- function(variable, value) {
    x <- design(variable, value)
    function(params) mean(plogis(x %*% params))
  }
  margin <- function(statistic, ...) {
    gradient <- numDeriv::grad(statistic, fit$params, method = "complex")
    list(..., estimate = statistic(fit$params),
         se = sqrt(drop(gradient %*% fit$covariance %*% gradient)))
  }
  plogis <- function(eta) 1 / (1 + exp(-eta)) # R's own refuses the complex step.

  discrete <- function(variable, values) {
    base <- risk(variable, values[1])
    risks <- lapply(values, function(at) {
      margin(risk(variable, at), variable = variable, kind = "risk", at = at)
    })
    changes <- lapply(values[-1], function(at) {
      other <- risk(variable, at)
      change <- function(kind, compare) {
        margin(function(params) compare(other(params), base(params)), variable = variable,
               kind = kind, at = at, versus = values[1])
      }
      list(change("difference", `-`), change("ratio", `/`))
    })
    c(risks, unlist(changes, recursive = FALSE))
  }

  # A central difference is exact here because the designs are at most quadratic in lwt.
  lwt <- problem$data$lwt
  x_slope <- (design("lwt", lwt + 1) - design("lwt", lwt - 1)) / 2
  slope <- function(params) {
    p <- plogis(problem$x %*% params)
    mean(p * (1 - p) * (x_slope %*% params))
  }
  with_answers(case, list(margins = c(
    discrete("smoke", 0:1), discrete("race", 1:3),
    list(margin(slope, variable = "lwt", kind = "slope"))
  )))
}

margins_cases <- lapply(FUN = margins_case, list(
  birthwt("margins_birthwt"),
  birthwt("margins_interaction_quadratic", "low ~ lwt + I(lwt ** 2) + C(race) * smoke")
))

write_cases(
  "inference",
  c("MASS", "nnet", "ordinal", "survival", "car", "sandwich", "emmeans", "numDeriv"),
  c(profile_cases, anova_cases, sandwich_cases, contrast_cases, margins_cases)
)
