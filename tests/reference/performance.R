# Measures of predictions from pROC, rms and survey. Weights are checked by repeating the rows.
source("tests/reference/common.R")
suppressPackageStartupMessages({
  library(pROC)
  library(rms)
})

read_case <- function(case) {
  data <- read.csv(file.path("datasets", paste0(case$data, ".csv")))
  for (name in names(case$derive)) data[[name]] <- eval(parse(text = case$derive[[name]]), data)
  data
}

r_formula <- function(case) as.formula(gsub("C(", "factor(", case$formula, fixed = TRUE))

# One row for each single observation.
singles <- function(case, data) {
  options <- case$options
  if (!is.null(options$freq_weights)) data <- data[rep(seq_len(nrow(data)), data[[options$freq_weights]]), ]
  if (is.null(options$trials)) return(data)
  response <- all.vars(r_formula(case))[1]
  totals <- data[[options$trials]]
  events <- as.numeric(sequence(totals) <= rep(data[[response]], totals))
  data <- data[rep(seq_len(nrow(data)), totals), ]
  data[[response]] <- events
  data
}

# The model is fitted to the rows where `train` holds and judged on the others, or else on all.
binary <- function(case, train = NULL) {
  data <- read_case(case)
  chosen <- if (is.null(train)) rep(TRUE, nrow(data)) else eval(parse(text = train), data)
  fit <- tight_glm(r_formula(case), singles(case, data[chosen, ]))
  rows <- singles(case, if (is.null(train)) data else data[!chosen, ])
  y <- rows[[all.vars(r_formula(case))[1]]]
  linear <- unname(predict(fit, rows))
  p <- plogis(linear)
  curve <- roc(y, p, levels = 0:1, direction = "<")
  found <- val.prob(p, y, pl = FALSE)
  wald <- function(model, k) unname(c(coef(model)[k], confint.default(model)[k, ]))
  shifted <- tight_glm(y ~ offset(linear), data.frame(y, linear))
  sloped <- tight_glm(y ~ linear, data.frame(y, linear))
  assert_close(coef(sloped)[2], found["Slope"], 1e-4)
  best <- coords(curve, "best", best.method = "youden", transpose = FALSE)
  case$train <- train
  with_answers(case, list(
    auc = as.numeric(ci.auc(curve, method = "delong"))[c(2, 1, 3)],
    brier = found[["Brier"]], ici = found[["Eavg"]],
    spiegelhalter_z = found[["S:z"]], spiegelhalter_p = found[["S:p"]],
    calibration_intercept = wald(shifted, 1), calibration_slope = wald(sloped, 2),
    sensitivity = curve$sensitivities, specificity = curve$specificities,
    youden = best$sensitivity[1] + best$specificity[1]
  ), if (is.null(train)) list(nagelkerke_r2 = lrm(y ~ linear, eps = 1e-10)$stats[["R2"]]))
}

survey_case <- function(case) {
  data <- read_case(case)
  data$y <- as.numeric(data$awards == "Yes")
  fit <- tight_glm(y ~ meals + ell + mobility, data, weights = data$pw / mean(data$pw),
                   family = quasibinomial())
  data$linear <- predict(fit)
  data$p <- plogis(data$linear)
  data$square <- (data$y - data$p)^2
  design <- survey::svydesign(~dnum, weights = ~pw, data = data)
  pair <- function(x, k = 1) unname(c(coef(x)[k], survey::SE(x)[k]))
  sloped <- survey::svyglm(y ~ linear, design, family = quasibinomial(), start = 0:1)
  with_answers(case, list(
    df = survey::degf(design), brier = pair(survey::svymean(~square, design)),
    observed_expected = pair(survey::svyratio(~y, ~p, design)), calibration_slope = pair(sloped, 2)
  ))
}

ordinal_case <- function(case) {
  data <- singles(case, read_case(case))
  data$Sat <- match(data$Sat, HOUSING_ORDER)
  fit <- lrm(Sat ~ Infl + Type + Cont, data, eps = 1e-10)
  index <- Hmisc::rcorr.cens(round(predict(fit), 9), data$Sat)[["C Index"]]
  with_answers(case, list(auc = index, nagelkerke_r2 = fit$stats[["R2"]]))
}

validation_case <- function(case) {
  data <- transform(read_case(case), race = factor(race))
  fit <- lrm(low ~ age + lwt + race + smoke + ht + ui, data, x = TRUE, y = TRUE)
  set.seed(1)
  capture.output(found <- suppressWarnings(validate(fit, B = 5000))[, "index.corrected"])
  with_answers(case, list(auc = found[["Dxy"]] / 2 + 0.5, calibration_slope = found[["Slope"]],
                          brier = found[["B"]]))
}

tied <- "low ~ C(race) + smoke + ui"
write_cases("performance", c("pROC", "rms", "Hmisc", "survey"), list(
  binary(new_case("birthwt", "birthwt", "logit", BIRTHWT_MODEL)),
  binary(new_case("ties", "birthwt", "logit", tied)),
  binary(new_case("new data", "birthwt", "logit", "low ~ lwt + C(race) + smoke"), "age < 24"),
  binary(new_case("frequencies in new data", "birthwt", "logit", tied, freq_weights = "w",
                  derive = list(w = "ftv + 1")), "lwt > 120"),
  binary(new_case("trials", "esoph", "logit", "ncases ~ agegp + alcgp", trials = "n",
                  fit = list(cov_type = "model"), derive = list(n = "ncases + ncontrols"))),
  survey_case(new_case("survey", "apiclus1", "logit", "awards ~ meals + ell + mobility",
                       sampling_weights = "pw", cluster = "dnum")),
  ordinal_case(housing_ordinal("ordinal")),
  validation_case(new_case("validation", "birthwt", "logit", BIRTHWT_MODEL))
))
