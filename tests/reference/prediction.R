# Paired AUCs from pROC, nomograms from rms, and updated models from glm.
source("tests/reference/common.R")
suppressPackageStartupMessages({
  library(pROC)
  library(rms)
})

read_pima <- function(name) {
  transform(read.csv(sprintf("datasets/pima_%s.csv", name)), y = as.numeric(type == "Yes"))
}
train <- read_pima("train")
test <- read_pima("test")
fit_of <- function(terms) tight_glm(as.formula(paste("y ~", terms)), train)
pima_case <- function(name, terms) new_case(name, "pima_train", "logit", paste("type ~", terms))

paired <- function(name, terms, other) {
  curves <- lapply(c(terms, other), function(one) {
    roc(test$y, round(predict(fit_of(one), test), 12), levels = 0:1, direction = "<")
  })
  found <- roc.test(curves[[1]], curves[[2]], method = "delong", paired = TRUE)
  with_answers(pima_case(name, terms), list(
    other = paste("type ~", other), aucs = unname(found$estimate), z = unname(found$statistic),
    p = found$p.value, limits = as.numeric(found$conf.int)
  ))
}

updated <- function(terms) {
  fit <- fit_of(terms)
  test$linear <- predict(fit, test)
  train$linear <- 0.8 * (predict(fit) - coef(fit)[1])
  line <- coef(tight_glm(y ~ linear, test))
  with_answers(pima_case("updated", terms), list(
    recalibrated = unname(line[2] * coef(fit) + c(line[1], rep(0, length(coef(fit)) - 1))),
    shifted = unname(coef(fit)[1] + coef(tight_glm(y ~ offset(linear), test))),
    shrunk = unname(c(coef(tight_glm(y ~ offset(linear), train)), 0.8 * coef(fit)[-1]))
  ))
}

# rms chooses each axis's values itself.
points_of <- function(case, formula, data) {
  assign("spread", datadist(data), globalenv())
  options(datadist = "spread")
  risks <- c(0.1, 0.5, 0.9)
  found <- nomogram(lrm(formula, data, eps = 1e-12, maxit = 50), fun = plogis, fun.at = risks)
  axes <- Filter(function(axis) !is.null(axis$points), unclass(found))
  line <- coef(lm(found$lp$x ~ found$lp$x.real))
  with_answers(case, list(
    axes = unname(lapply(axes, function(axis) {
      list(variable = names(axis)[1], values = as.character(axis[[1]]), points = unname(axis$points))
    })),
    risks = risks, totals = unname(line[1] + line[2] * qlogis(risks))
  ))
}

births <- transform(read.csv("datasets/birthwt.csv"), race = factor(race))
births_case <- function(name, formula) new_case(name, "birthwt", "logit", formula)
write_cases("prediction", c("pROC", "rms"), list(
  paired("paired", "glu + bmi + age", "bmi + age"),
  paired("paired ties", "npreg", "I(age > 30)"),
  updated("glu + bmi + age"),
  points_of(births_case("points", "low ~ age + lwt + C(race) + smoke"),
            low ~ age + lwt + race + smoke, births),
  points_of(births_case("points of a spline", "low ~ rcs(age, 4) + lwt + ht"),
            low ~ rcs(age, 4) + lwt + ht, births),
  points_of(births_case("points of an interaction", "low ~ lwt * C(race) + age"),
            low ~ lwt * race + age, births)
))
